#include "base/dtype.h"

#include <array>
#include <utility>

namespace brume {
namespace {

struct Traits {
  std::string_view name;
  std::int64_t size;
  bool is_float;
};

constexpr auto kTraits = std::to_array<Traits>({{"float32", 4, true},
                                                {"bfloat16", 2, true},
                                                {"int32", 4, false},
                                                {"uint32", 4, false},
                                                {"bool", 1, false},
                                                {"float16", 2, true},
                                                {"float64", 8, true},
                                                {"int64", 8, false},
                                                {"uint8", 1, false}});

}  // namespace

std::string_view name_of(DType dtype) { return kTraits.at(std::to_underlying(dtype)).name; }
std::int64_t size_of(DType dtype) { return kTraits.at(std::to_underlying(dtype)).size; }
bool is_float(DType dtype) { return kTraits.at(std::to_underlying(dtype)).is_float; }

}  // namespace brume
