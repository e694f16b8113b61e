// Prints, again and again until it is stopped, the GFLOP/s that all cores reach on a tile of sums in
// registers whose packed operands are in the first-level cache. No direct product can beat that. It is of
// bfloat16 dot products, or of float32 multiply-adds if there is only AVX2. Each sample is so brief that this
// can run beside a job, and follow the speed of shared cores.
#include <immintrin.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <print>
#include <thread>

namespace {

constexpr std::chrono::milliseconds kPause{50};
constexpr long kRows = 6;
constexpr long kDepth = 64;
constexpr long kRounds = 1000;  // under a millisecond

struct Operands {
  alignas(64) std::array<float, kDepth * 64> b;
  std::array<float, kDepth * kRows> a;
};

// Both return the operations that they did.
// NOLINTBEGIN(*-c-arrays): a template would drop the vector types' attributes
[[gnu::target("avx512f,avx512bf16")]] long multiply_pairs(const Operands& in) {
  __m512 sums[kRows * 4]{};
  for (long round = 0; round < kRounds; ++round) {
#pragma GCC unroll 2
    for (long k = 0; k < kDepth; ++k) {
#pragma GCC unroll 24
      for (long i = 0; i < kRows * 4; ++i)
        sums[i] =
            _mm512_dpbf16_ps(sums[i], reinterpret_cast<__m512bh>(_mm512_set1_ps(in.a[k * kRows + i / 4])),
                             reinterpret_cast<__m512bh>(_mm512_load_ps(&in.b[k * 64 + i % 4 * 16])));
    }
  }
#pragma GCC unroll 24
  for (const __m512 sum : sums) asm volatile("" : : "v"(sum));  // so that the compiler keeps the work
  return kRounds * kDepth * kRows * 64 * 4;
}

[[gnu::target("avx2,fma")]] long multiply_floats(const Operands& in) {
  __m256 sums[kRows * 2]{};
  for (long round = 0; round < kRounds; ++round) {
#pragma GCC unroll 4
    for (long k = 0; k < kDepth; ++k) {
#pragma GCC unroll 12
      for (long i = 0; i < kRows * 2; ++i)
        sums[i] = _mm256_fmadd_ps(_mm256_set1_ps(in.a[k * kRows + i / 2]),
                                  _mm256_load_ps(&in.b[k * 16 + i % 2 * 8]), sums[i]);
    }
  }
#pragma GCC unroll 12
  for (const __m256 sum : sums) asm volatile("" : : "x"(sum));
  return kRounds * kDepth * kRows * 16 * 2;
}
// NOLINTEND(*-c-arrays)

double nanoseconds_of_this_thread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return 1e9 * static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec);
}

}  // namespace

int main() try {
  const bool has_pairs = __builtin_cpu_supports("avx512bf16");
  if (!has_pairs && (__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("fma"))) return 1;
  Operands operands{};
  operands.a.fill(0.013F);
  operands.b.fill(-0.007F);
  const auto multiply = has_pairs ? multiply_pairs : multiply_floats;
  do {
    double gflops = 0;
#pragma omp parallel reduction(+ : gflops)
    {
      const double start = nanoseconds_of_this_thread();
      const auto operations = static_cast<double>(multiply(operands));
      gflops += operations / (nanoseconds_of_this_thread() - start);
    }
    std::println("{:.1f}", gflops);
    std::this_thread::sleep_for(kPause);
  } while (std::fflush(stdout) == 0);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
