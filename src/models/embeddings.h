#pragma once

#include "nn/layers.h"

// How denoisers take in the timestep and other numbers.
namespace brume {

struct Sinusoids {
  Index width;
  bool cosines_first = true;
  double frequency_shift = 0;

  Tensor operator()(Tensor numbers) const;  // F32 [batch, n...] -> F32 [batch, n * width]
};

struct Embedder {
  Scope at;
  Index in, width;

  Linear linear_1{at / "linear_1", in, width};
  Linear linear_2{at / "linear_2", width, width};

  Tensor operator()(Tensor x) const { return linear_2(silu(linear_1(x))); }
};

}  // namespace brume
