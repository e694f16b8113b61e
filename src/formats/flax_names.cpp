#include "formats/flax_names.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "formats/tensor_names.h"

namespace brume {
namespace {

// Flax numbers the members of a list with an underscore. Other names, such as "linear_1", only look alike.
constexpr auto kLists = std::to_array<std::string_view>(
    {"down_blocks", "up_blocks", "resnets", "attentions", "transformer_blocks", "downsamplers", "upsamplers",
     "to_out", "net", "blocks", "controlnet_down_blocks", "double_blocks", "single_blocks"});

// A kernel is [window..., in, out].
Axes kernel_order(const Shape& shape) {
  const auto rank = static_cast<int>(shape.size());
  Axes order{rank - 1, rank - 2};
  order.append_range(std::views::iota(0, rank - 2));
  return order;
}

}  // namespace

std::string name_from_flax(std::string_view name) {
  if (name.starts_with("params/")) name.remove_prefix(name.find('/') + 1);
  std::vector<std::string> keys;
  for (const auto key : name | std::views::split('/')) {
    std::string& text = keys.emplace_back(std::string_view(key));
    const std::size_t last = text.rfind('_');
    if (last != std::string::npos && std::ranges::contains(kLists, text.substr(0, last))) text[last] = '.';
  }
  if (!keys.empty() && (keys.back() == "kernel" || keys.back() == "scale" || keys.back() == "embedding"))
    keys.back() = "weight";
  return {std::from_range, keys | std::views::join_with('.')};
}

StoredTensors tensors_from_flax(const StoredTensors& stored) {
  StoredTensors turned = stored;
  const auto is_kernel = [](const std::string& name, const Shape& shape) {
    return name.ends_with("/kernel") && shape.size() >= 2;
  };
  for (auto& [name, type] : turned.types)
    if (is_kernel(name, type.shape)) type.shape = permuted(type.shape, kernel_order(type.shape));
  turned.read = [is_kernel, read = stored.read](const std::string& name) {
    const Array array = read(name);
    return is_kernel(name, array.shape()) ? array.transpose(kernel_order(array.shape())) : array;
  };
  return renamed(turned, name_from_flax);
}

}  // namespace brume
