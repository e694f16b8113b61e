#include "models/tiles.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <ranges>
#include <vector>

#include "base/error.h"

namespace brume {
namespace {

constexpr Index kSidePerOverlap = 4;

// Tiles spread evenly along one axis. Lengths count units.
struct Cut {
  Index length, tile, count;

  Cut(Index whole, Index tiles, Index overlap)
      : length(whole), tile(ceil_div(whole + (tiles - 1) * overlap, tiles)), count(tiles) {}

  [[nodiscard]] Index start(Index number) const {
    return count == 1 ? 0 : (length - tile) * number / (count - 1);
  }
  [[nodiscard]] Index covered() const { return tile * count; }
};

struct Grid {
  Cut down, across;

  [[nodiscard]] Index covered() const { return down.covered() * across.covered(); }
};

// Of the grids whose tiles are small enough, the one that repeats the least work.
Grid cheapest_grid(Index height, Index width, Index side) {
  const Index overlap = side / kSidePerOverlap;
  std::optional<Grid> best;
  for (Index rows = 1; rows <= height; ++rows) {
    const Cut down(height, rows, overlap);
    const Index widest = side * side / down.tile;
    if (down.tile > height || widest <= overlap) continue;
    const Index columns = std::max<Index>(ceil_div(width - overlap, widest - overlap), 1);
    const Grid grid{down, {width, columns, overlap}};
    if (!best || grid.covered() < best->covered()) best = grid;
  }
  return best.value();
}

// Each tile's share of each of its results along an axis, where a unit has `scale` of them. A result's error
// falls steeply with its distance from an edge that was cut, so its weight rises steeply.
std::vector<std::vector<float>> shares_along(const Cut& cut, Index scale) {
  constexpr double kSteepness = 4;
  const Index size = cut.tile * scale;
  const auto weight = [&](Index number, Index at) {
    const Index distance = std::min(number == 0 ? size : at, number == cut.count - 1 ? size : size - 1 - at);
    return std::pow(static_cast<double>(distance) + 0.5, kSteepness);
  };
  const auto places =
      std::views::cartesian_product(std::views::iota(Index{0}, cut.count), std::views::iota(Index{0}, size));
  std::vector<double> totals(cut.length * scale);
  for (const auto [number, at] : places) totals[cut.start(number) * scale + at] += weight(number, at);
  std::vector<std::vector<float>> shares(cut.count);
  for (const auto [number, at] : places)
    shares[number].push_back(static_cast<float>(weight(number, at) / totals[cut.start(number) * scale + at]));
  return shares;
}

Shape with_size(Shape shape, Index height, Index width) {
  shape[2] = height;
  shape[3] = width;
  return shape;
}

// Calls visit(y, its first element in the tile, and in the whole) for each row of each frame of a tile.
void for_rows(const Shape& tile, const Shape& whole, Index top, Index left, const auto& visit) {
#pragma omp parallel for
  for (Index row = 0; row < tile[0] * tile[1] * tile[2]; ++row) {
    const Index y = row % tile[2];
    visit(y, row * tile[3] * tile[4], ((row / tile[2] * whole[2] + top + y) * whole[3] + left) * whole[4]);
  }
}

void copy_out(const Array& clip, Index top, Index left, const Array& tile) {
  const Index element = size_of(clip.dtype());
  const Index row_bytes = tile.shape()[3] * tile.shape()[4] * element;
  std::byte* to = tile.bytes().data();
  const std::byte* from = clip.bytes().data();
  for_rows(tile.shape(), clip.shape(), top, left, [&](Index, Index in_tile, Index in_whole) {
    std::memcpy(to + in_tile * element, from + in_whole * element, row_bytes);
  });
}

// Adds up the tiles' results, each in its share.
class Blend {
 public:
  Blend(const Grid& grid, const TensorType& tile)
      : grid_(grid),
        dtype_(tile.dtype),
        scale_(tile.shape[2] / grid.down.tile),
        down_(shares_along(grid.down, scale_)),
        across_(shares_along(grid.across, scale_)),
        sums_(DType::F32, with_size(tile.shape, grid.down.length * scale_, grid.across.length * scale_)) {
    if (tile.shape != with_size(tile.shape, grid.down.tile * scale_, grid.across.tile * scale_))
      fail("A tile of {} by {} units cannot give {}.", grid.down.tile, grid.across.tile, to_string(tile));
  }

  void add(Index row, Index column, const Array& result) const {
    const Array tile = result.to(DType::F32);
    const Index channels = tile.shape()[4];
    const std::span values = tile.values<float>();
    const std::span sums = sums_.values<float>();
    for_rows(tile.shape(), sums_.shape(), grid_.down.start(row) * scale_, grid_.across.start(column) * scale_,
             [&](Index y, Index in_tile, Index in_whole) {
               for (const float across : across_[column])
                 for (Index i = 0; i < channels; ++i)
                   sums[in_whole++] += down_[row][y] * across * values[in_tile++];
             });
  }

  [[nodiscard]] Array result() const { return sums_.to(dtype_); }

 private:
  Grid grid_;
  DType dtype_;
  Index scale_;  // results along a unit
  std::vector<std::vector<float>> down_, across_;
  Array sums_;
};

}  // namespace

Array in_tiles(const Array& clip, const Tiling& tiling, const std::function<Array(const Array&)>& network) {
  const auto [side, unit] = tiling;
  const Index height = clip.shape()[2];
  const Index width = clip.shape()[3];
  if (side >= std::max(height, width) || height * width <= side * side) return network(clip);
  if (side < unit || height % unit != 0 || width % unit != 0)
    fail("{} cannot be cut into tiles of side {} at multiples of {}.", to_string(clip.type()), side, unit);

  const Grid grid = cheapest_grid(height / unit, width / unit, side / unit);
  const Array tile(clip.dtype(), with_size(clip.shape(), grid.down.tile * unit, grid.across.tile * unit));
  std::optional<Blend> blend;
  for (Index row = 0; row < grid.down.count; ++row) {
    for (Index column = 0; column < grid.across.count; ++column) {
      copy_out(clip, grid.down.start(row) * unit, grid.across.start(column) * unit, tile);
      const Array result = network(tile);
      if (!blend) blend.emplace(grid, result.type());
      blend->add(row, column, result);
    }
  }
  return blend.value().result();
}

}  // namespace brume
