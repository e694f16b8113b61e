#include "jobs/batch_axis.h"

namespace brume {
namespace {

Arrays join_each(std::span<const Arrays> parts, Array (*join)(std::span<const Array>)) {
  Arrays joined;
  for (const auto& [name, first] : parts.front()) {
    std::vector<Array> arrays;
    for (const Arrays& part : parts) arrays.push_back(part.at(name));
    joined[name] = join(arrays);
  }
  return joined;
}

}  // namespace

Arrays stack(std::span<const Arrays> rows) { return join_each(rows, stack); }
Arrays concatenate(std::span<const Arrays> pieces) { return join_each(pieces, concatenate); }

TensorTypes with_batch(TensorTypes types, Index batch) {
  for (auto& [name, type] : types) type.shape.insert(type.shape.begin(), batch);
  return types;
}

Arrays row_of(Arrays batch, Index row) {
  for (auto& [name, values] : batch) values = values.row(row);
  return batch;
}

}  // namespace brume
