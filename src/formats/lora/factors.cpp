#include "formats/lora/factors.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/error.h"
#include "base/finite.h"

namespace brume::lora {
namespace {

bool same(const Array& a, const Array& b) {
  return a.type() == b.type() && std::ranges::equal(a.bytes(), b.bytes());
}

}  // namespace

Index rank_of(const LoraLayer& layer) { return layer.down.shape().front(); }

double alpha_of(const LoraLayer& layer) { return layer.scale * static_cast<double>(rank_of(layer)); }

Array finite_copy(const Array& values, const StoredTensors& file, const std::string& name) {
  if (!is_finite(values)) fail<InputError>("{}: tensor {} holds NaN or infinite values.", file.where, name);
  return Array::copy_of(values.type(), values.bytes());
}

LoraLayer with_scale(LoraLayer layer, double scale) {
  if (scale == layer.scale) return layer;
  std::vector<float> up = layer.up.to_vector<float>();
  for (float& value : up) value = static_cast<float>(value * layer.scale / scale);
  return {layer.down, narrowed(Array::of(layer.up.shape(), up), layer.up.dtype()), scale};
}

LoraLayer unchanging_like(const LoraLayer& layer) {
  return {Array(layer.down.dtype(), layer.down.shape()), Array(layer.up.dtype(), layer.up.shape()),
          layer.scale};
}

Array narrowed(const Array& values, DType dtype) {
  const Array narrow = values.to(dtype);
  return same(narrow.to(values.dtype()), values) ? narrow : values;
}

LoraLayer with_halves_swapped(LoraLayer layer) {
  const Array halves = layer.up.reshape({2, layer.up.size() / 2});
  layer.up = concatenate(std::array{halves.row(1), halves.row(0)}).reshape(layer.up.shape());
  return layer;
}

LoraLayer fused(std::span<const LoraLayer* const> pieces, std::span<const Index> rows) {
  auto present = pieces | std::views::filter([](const LoraLayer* piece) { return piece != nullptr; });
  const LoraLayer& first = *present.front();
  const bool shared =
      std::ranges::all_of(present, [&](const LoraLayer* piece) { return same(piece->down, first.down); });
  std::vector<Array> downs;
  for (const LoraLayer* piece : present)
    if (downs.empty() || !shared) downs.push_back(piece->down.to(DType::F32));
  const Array down = concatenate(downs);

  const double scale = first.scale == 0 ? 1 : first.scale;
  const Index rank = down.shape().front();
  const Array up(DType::F32, {std::ranges::fold_left(rows, Index{0}, std::plus{}), rank});
  Index row = 0;
  Index column = 0;
  for (const auto [piece, count] : std::views::zip(pieces, rows)) {
    if (piece) {
      const Array block = with_scale(*piece, scale).up.to(DType::F32);
      for (Index i = 0; i < count; ++i)
        std::ranges::copy(block.row(i).values<float>(), up.row(row + i).values<float>().begin() + column);
      if (!shared) column += rank_of(*piece);
    }
    row += count;
  }
  return {narrowed(down, first.down.dtype()), narrowed(up, first.up.dtype()), scale};
}

std::optional<LoraLayer> piece_of(const LoraLayer& layer, Index first, Index count) {
  const Array columns = layer.up.to(DType::F32).transpose({1, 0});  // [rank, out]
  std::vector<Array> downs;
  std::vector<float> up;
  for (Index i = 0; i < rank_of(layer); ++i) {
    const auto reach = columns.row(i).values<float>().subspan(first, count);
    if (std::ranges::all_of(reach, [](float value) { return value == 0; })) continue;
    downs.push_back(layer.down.row(i));
    up.append_range(reach);
  }
  if (downs.empty()) return std::nullopt;
  return LoraLayer{stack(downs),
                   Array::of({std::ssize(downs), count}, up).transpose({1, 0}).to(layer.up.dtype()),
                   layer.scale};
}

}  // namespace brume::lora
