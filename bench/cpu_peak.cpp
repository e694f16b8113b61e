// Prints the GFLOP/s that all cores reach on bfloat16 dot products in registers, which no kernel can beat.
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

}  // namespace

int main() try {
  if (!__builtin_cpu_supports("avx512bf16")) return 1;
  const double start = omp_get_wtime();
#pragma omp parallel
  multiply();
  std::println("{:.0f}", 64e-9 * kRounds * kSums * omp_get_max_threads() / (omp_get_wtime() - start));
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
