#pragma once

#include <string>

namespace brume::native {

// What this processor offers, within any limit that ONEDNN_MAX_CPU_ISA sets.
struct Cpu {
  int threads = 1;
  bool has_avx512 = false;
  bool multiplies_bfloat16 = false;
  std::string instructions;         // "AVX2"
  bool suits_our_bfloat16 = false;  // Highway reaches its dot products, and there is no AMX for oneDNN
};

// Also keeps Highway's kernels to the same instructions, and OpenMP to exactly that many threads.
[[nodiscard]] Cpu detect_cpu();

// While one lives, all of the engine's threads treat denormal numbers as zero. They are a hundred times
// slower, and trained weights and moments are full of them.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();
};

}  // namespace brume::native
