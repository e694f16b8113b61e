// Prints the GFLOP/s that all cores reach in registers, which no kernel can beat: on bfloat16 dot products,
// or on float32 multiply-adds if they have only AVX2.
#include <immintrin.h>
#include <omp.h>

#include <cstdio>
#include <print>

namespace {

constexpr int kRounds = 800'000'000;
constexpr int kSums = 20;  // enough to hide the instruction's latency

[[gnu::target("avx512f,avx512bf16")]] void multiply() {
  const __m512bh pairs = _mm512_cvtne2ps_pbh(_mm512_set1_ps(0.013F), _mm512_set1_ps(-0.007F));
  __m512 sums[kSums]{};  // NOLINT(*-c-arrays): a template would drop the vector type's attributes
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll kSums
    for (__m512& sum : sums) {
      sum = _mm512_dpbf16_ps(sum, pairs, pairs);
      asm volatile("" : "+v"(sum));  // so that the compiler keeps the work
    }
  }
}

constexpr int kNarrowSums = 12;  // AVX2 has 16 registers

[[gnu::target("avx2,fma")]] void multiply_narrow() {
  const __m256 factor = _mm256_set1_ps(0.013F);
  __m256 sums[kNarrowSums]{};  // NOLINT(*-c-arrays)
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll kNarrowSums
    for (__m256& sum : sums) {
      sum = _mm256_fmadd_ps(factor, factor, sum);
      asm volatile("" : "+x"(sum));
    }
  }
}

}  // namespace

int main() try {
  const bool wide = __builtin_cpu_supports("avx512bf16");
  if (!wide && (__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("fma"))) return 1;
  const double in_a_round = wide ? 64 * kSums : 16 * kNarrowSums;
  const double start = omp_get_wtime();
#pragma omp parallel
  wide ? multiply() : multiply_narrow();
  std::println("{:.0f}", 1e-9 * kRounds * in_a_round * omp_get_max_threads() / (omp_get_wtime() - start));
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
