// Rows of a table, by their ids.
#include <algorithm>
#include <cstring>

#include "engine/native/lowering.h"

namespace brume::native {
namespace {

Index row_at(const std::int32_t* ids, Index position, const View& table) {
  return std::clamp<Index>(ids[position], 0, table.shape[0] - 1);
}

}  // namespace

void lower(Lowering& lowering, const op::Gather& /*op*/, const Tensors& x, const Tensors& /*y*/) {
  const View table = lowering.dense(x[0], x[0].dtype());
  const View ids = lowering.dense(x[1]);
  const View rows = lowering.result(0, table.dtype);
  const auto run = [=, count = x[1].size(),
                    bytes = table.shape[1] * size_of(table.dtype)](const Frame& frame) {
    for (Index i = 0; i < count; ++i) {
      const Index row = row_at(frame.at<std::int32_t>(ids), i, table);
      std::memcpy(frame.at(rows) + i * bytes, frame.at(table) + row * bytes, bytes);
    }
  };
  lowering.plan().steps.push_back({{table, ids}, {rows}, run});
}

void lower(Lowering& lowering, const op::ScatterAdd& /*op*/, const Tensors& x, const Tensors& /*y*/) {
  const View rows = lowering.dense(x[0], DType::F32);
  const View ids = lowering.dense(x[1]);
  const View table = lowering.result(0, DType::F32);
  add_store(lowering.plan(), Expression::of(0, DType::F32), table);
  const auto run = [=, count = x[1].size(), width = table.shape[1]](const Frame& frame) {
    for (Index i = 0; i < count; ++i) {
      float* total = frame.at<float>(table) + row_at(frame.at<std::int32_t>(ids), i, table) * width;
      std::transform(total, total + width, frame.at<float>(rows) + i * width, total, std::plus{});
    }
  };
  lowering.plan().steps.push_back({{rows, ids}, {table}, run});
}

}  // namespace brume::native
