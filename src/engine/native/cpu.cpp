#include "engine/native/cpu.h"

#include <hwy/targets.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <pmmintrin.h>

#include <algorithm>

namespace brume::native {
namespace {

void set_flushing(bool on) {
  constexpr unsigned kModes = _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
#pragma omp parallel
  _mm_setcsr(on ? _mm_getcsr() | kModes : _mm_getcsr() & ~kModes);
}

}  // namespace

Cpu detect_cpu() {
  // Each of oneDNN's levels has the bits of those that it includes.
  const auto has = [](dnnl_cpu_isa_t level) { return (dnnl_get_effective_cpu_isa() & level) == level; };
  // Highway's newer targets have the lower bits.
  const auto limit_highway = [](std::int64_t best) { hwy::DisableTargets(best - 1); };
  // oneDNN divides its work by this count, and leaves some undone if it is then given fewer threads.
  const int threads =
      omp_get_max_active_levels() == 0 ? 1 : std::min(omp_get_max_threads(), omp_get_thread_limit());
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
  if (has(dnnl_cpu_isa_avx512_core_bf16))
    return {threads, true, true, "AVX-512 with bfloat16",
            (hwy::SupportedTargets() & HWY_AVX3_ZEN4) != 0 && !has(dnnl_cpu_isa_avx512_core_amx)};
  if (has(dnnl_cpu_isa_avx512_core)) {
    limit_highway(HWY_AVX3);
    return {threads, true, false, "AVX-512"};
  }
  const bool avx2 = has(dnnl_cpu_isa_avx2);
  limit_highway(avx2 ? HWY_AVX2 : HWY_SSE2);
  return {threads, false, false, avx2 ? "AVX2" : "SSE"};
}

FlushDenormals::FlushDenormals() { set_flushing(true); }
FlushDenormals::~FlushDenormals() { set_flushing(false); }

}  // namespace brume::native
