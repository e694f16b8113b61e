#include "engine/xla/placement.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "base/error.h"

namespace brume::xla {
namespace {

// The part of each grid axis that a mesh axis of `size` covers.
Shape choose_block(Index size, const Shape& free) {
  Shape best;
  for (unsigned chosen = 0; chosen < 1U << free.size(); ++chosen) {
    Shape block = free;
    for (std::size_t axis = 0; axis < free.size(); ++axis)
      if ((chosen >> axis & 1U) == 0) block[axis] = 1;
    // A plane has more links than a line, and can be walked as a ring.
    if (element_count(block) == size &&
        (best.empty() || std::ranges::count(block, 1) < std::ranges::count(best, 1)))
      best = block;
  }
  if (!best.empty()) return best;
  for (const Index length : free) size /= best.emplace_back(std::gcd(size, length));
  return best;
}

// Walks the block to and fro with its shortest axis slowest, so that the walk ends beside its start.
Shape walk(const Shape& block, Index step) {
  Axes order = axis_range(0, static_cast<int>(block.size()));
  std::ranges::stable_sort(order, {}, [&](int axis) { return block[axis]; });
  Shape place(block.size());
  for (Index rest = element_count(block); const int axis : order) {
    rest /= block[axis];
    place[axis] = step / rest;
    step = place[axis] % 2 == 0 ? step % rest : rest - 1 - step % rest;
  }
  return place;
}

// One slice's chips in the row-major order of `mesh`.
std::vector<Chip> arrange(std::vector<Chip> chips, const Mesh& mesh) {
  Shape free;
  std::ranges::sort(chips, {}, [](const Chip& chip) { return std::tie(chip.coordinates, chip.id); });
  for (const auto& [low, high] : std::views::zip(chips.front().coordinates, chips.back().coordinates))
    free.push_back(high - low + 1);
  if (element_count(free) != std::ssize(chips)) return chips;  // they are not a whole grid

  const Shape strides = row_major_strides(free);
  std::array<Shape, 4> blocks;
  for (int axis = TensorParallel; axis >= Data; --axis) {
    blocks[axis] = choose_block(mesh.sizes[axis], free);
    std::ranges::transform(free, blocks[axis], free.begin(), std::divides{});
  }
  std::vector<Chip> arranged;
  for (Index device = 0; device < mesh.devices(); ++device) {
    Shape at(free.size());
    for (const auto& [block, step] : std::views::zip(blocks, mesh.place_of(device))) {
      const Shape offset = walk(block, step);
      for (std::size_t i = 0; i < at.size(); ++i) at[i] = at[i] * block[i] + offset[i];
    }
    arranged.push_back(chips[std::inner_product(at.begin(), at.end(), strides.begin(), Index{0})]);
  }
  return arranged;
}

}  // namespace

std::string Placement::describe() const {
  if (chips.size() == 1) return chips[0].kind;
  return std::format("{} x {}, as {}", chips.size(), chips[0].kind, mesh.describe());
}

Placement place(const MeshRequest& request, const std::vector<Chip>& chips) {
  std::map<Index, std::vector<Chip>> by_slice;
  for (const Chip& chip : chips) by_slice[chip.slice].push_back(chip);
  const MeshRequest fitted = request.fitted(std::ssize(chips) / std::ssize(by_slice), std::ssize(by_slice));
  const Mesh within{fitted.within_slices};
  const Mesh across{fitted.across_slices};

  Placement placement{fitted.mesh(), chips};
  for (const auto& [slice, members] : std::views::enumerate(std::views::values(by_slice))) {
    if (std::ssize(members) != within.devices()) fail<InputError>("The slices are not all of one size.");
    for (const auto& [device, chip] : std::views::enumerate(arrange(members, within))) {
      Mesh::Sizes at = within.place_of(device);
      for (std::size_t axis = 0; axis < at.size(); ++axis)
        at[axis] += across.place_of(slice)[axis] * within.sizes[axis];
      placement.chips[placement.mesh.device_at(at)] = chip;
    }
  }
  return placement;
}

}  // namespace brume::xla
