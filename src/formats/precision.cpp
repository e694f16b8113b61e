#include "formats/precision.h"

#include <algorithm>

#include "base/error.h"

namespace brume {
namespace {

bool has_infinity(const Array& halves) {
  const std::span bits(reinterpret_cast<const std::uint16_t*>(halves.bytes().data()), halves.size());
  return std::ranges::any_of(bits, [](unsigned value) { return (value & 0x7fffU) == 0x7c00U; });
}

}  // namespace

Array in_precision(const Array& array, DType dtype, std::string_view what) {
  if (!is_float(array.dtype()) || array.dtype() == dtype) return array;
  Array converted = array.to(dtype);
  if (dtype == DType::F16 && has_infinity(converted))
    fail<InputError>("{} has a value beyond 65504, the largest in float16. Use bfloat16 or float32.", what);
  return converted;
}

StoredPart in_precision(const StoredPart& part, const std::function<DType(const std::string&)>& choose) {
  return {part.config, [open = part.tensors, choose] {
            StoredTensors tensors = open();
            for (auto& [name, type] : tensors.types)
              if (is_float(type.dtype)) type.dtype = choose(name);
            tensors.read = [choose, read = tensors.read, where = tensors.where](const std::string& name) {
              return in_precision(read(name), choose(name), std::format("Tensor {} of {}", name, where));
            };
            return tensors;
          }};
}

}  // namespace brume
