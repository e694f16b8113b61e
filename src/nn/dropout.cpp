#include "nn/dropout.h"

#include <cmath>

#include "graph/ops.h"
#include "graph/rounding.h"

namespace brume {

Dropout Dropout::fork(Index number) const {
  return {rate, keys ? hash(hash(keys) + static_cast<double>(number)) : keys};
}

Tensor Dropout::operator()(Tensor x) const {
  if (!keys) return x;
  Shape sample = x.shape();
  Shape by_sample(sample.size(), 1);
  std::swap(sample.front(), by_sample.front());
  const Tensor draws = bitcast(random_bits(sample, keys.reshape(by_sample)) >> 8, DType::I32);  // below 2^24
  return where(less(draws, std::round(rate * 0x1p24)), 0.0, x.to(DType::F32) / (1 - rate)).to(x.dtype());
}

}  // namespace brume
