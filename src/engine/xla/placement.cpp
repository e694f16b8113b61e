#include "engine/xla/placement.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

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

std::map<Index, std::vector<Chip>> grouped(const std::vector<Chip>& chips, Index Chip::* key) {
  std::map<Index, std::vector<Chip>> groups;
  for (const Chip& chip : chips) groups[chip.*key].push_back(chip);
  return groups;
}

// The same with each host's chips side by side, on the busiest axes. The hosts form a coarser grid.
std::vector<Chip> arrange_by_host(const std::vector<Chip>& chips, const Mesh& mesh) {
  const std::map<Index, std::vector<Chip>> by_host = grouped(chips, &Chip::host);
  Mesh within;
  Mesh across = mesh;
  for (Index rest = std::ssize(chips) / std::ssize(by_host), axis = TensorParallel; axis >= Data; --axis) {
    rest /= within.sizes[axis] = std::gcd(mesh.sizes[axis], rest);
    across.sizes[axis] /= within.sizes[axis];
  }
  std::vector<Chip> hosts;
  for (const std::vector<Chip>& own : std::views::values(by_host)) {
    const auto [low, high] = std::ranges::minmax(own, {}, &Chip::coordinates);
    for (const auto& [first, last] : std::views::zip(hosts.emplace_back(low).coordinates, high.coordinates))
      first /= std::max<Index>(last - first + 1, 1);
  }
  std::vector<Chip> arranged;
  for (const Chip& host : arrange(hosts, across))
    arranged.append_range(arrange(by_host.at(host.host), within));
  return arranged;
}

Placement lay_out(const MeshRequest& fitted, const std::vector<Chip>& chips, bool by_host) {
  const Mesh within{fitted.within_slices};
  const Mesh across{fitted.across_slices};
  Placement placement{fitted.mesh(), chips};
  for (const auto& [slice, members] :
       std::views::enumerate(std::views::values(grouped(chips, &Chip::slice)))) {
    const std::vector<Chip> arranged = by_host ? arrange_by_host(members, within) : arrange(members, within);
    for (const auto& [device, chip] : std::views::enumerate(arranged)) {
      Mesh::Sizes at = within.place_of(device);
      for (std::size_t axis = 0; axis < at.size(); ++axis)
        at[axis] += across.place_of(slice)[axis] * within.sizes[axis];
      placement.chips[placement.mesh.device_at(at)] = chip;
    }
  }
  return placement;
}

// For each host, which of a batch's parts its chips hold.
std::map<Index, std::set<Index>> batch_parts_of(const Placement& placement) {
  const Index devices_in_part = placement.mesh.devices() / placement.mesh.batch_parts();
  std::map<Index, std::set<Index>> parts;
  for (const auto& [device, chip] : std::views::enumerate(placement.chips))
    parts[chip.host].insert(device / devices_in_part);
  return parts;
}

bool hosts_hold_equal_runs(const Placement& placement) {
  const std::map<Index, std::set<Index>> by_host = batch_parts_of(placement);
  const Index run = std::ssize(by_host.begin()->second);
  return std::ranges::all_of(std::views::values(by_host), [&](const std::set<Index>& parts) {
    return std::ssize(parts) == run && *parts.begin() / run == *parts.rbegin() / run;
  });
}

// How many groups the key makes.
Index count_equal_groups(const std::vector<Chip>& chips, Index Chip::* key, std::string_view what) {
  std::set<Index> sizes;
  for (const std::vector<Chip>& group : std::views::values(grouped(chips, key)))
    sizes.insert(std::ssize(group));
  if (sizes.size() > 1)
    fail<InputError>("The {} must all have the same number of devices, but they have {:n}.", what, sizes);
  return std::ssize(chips) / *sizes.begin();
}

}  // namespace

std::string Placement::describe() const {
  if (chips.size() == 1) return chips[0].kind;
  return std::format("{} x {}{}, as {}", chips.size(), chips[0].kind,
                     hosts() == 1 ? "" : std::format(" on {} hosts", hosts()), mesh.describe());
}

Index Placement::hosts() const { return std::ssize(grouped(chips, &Chip::host)); }

HostShare Placement::share_of(Index host) const {
  const std::set<Index> parts = batch_parts_of(*this).at(host);
  return {mesh.batch_parts() / std::ssize(parts), *parts.begin() / std::ssize(parts), hosts() > 1};
}

Mesh Placement::mesh_of(Index host) const {
  std::array<std::set<Index>, 4> spanned;
  for (const auto& [device, chip] : std::views::enumerate(chips))
    if (chip.host == host)
      for (const auto& [steps, step] : std::views::zip(spanned, mesh.place_of(device))) steps.insert(step);
  Mesh box;
  std::ranges::transform(spanned, box.sizes.begin(), std::ranges::ssize);
  const Index count = std::ranges::count(chips, host, &Chip::host);
  return box.devices() == count ? box : Mesh{{count, 1, 1, 1}};
}

Placement place(const MeshRequest& request, const std::vector<Chip>& chips) {
  const Index hosts = count_equal_groups(chips, &Chip::host, "hosts");
  const Index slices = count_equal_groups(chips, &Chip::slice, "slices");
  const MeshRequest fitted = request.fitted(std::ssize(chips) / slices, slices);
  for (const bool by_host : {false, true})
    if (Placement placement = lay_out(fitted, chips, by_host); hosts_hold_equal_runs(placement))
      return placement;

  const auto& [data, fsdp, context, tensor] = fitted.within_slices;
  fail<InputError>(
      "On the mesh of {}, the hosts cannot each read one equal run of a batch's samples. {}",
      fitted.mesh().describe(),
      fitted.across_slices[Fsdp] > 1 && data > 1
          ? std::format("Try ici_data_parallelism=1 ici_fsdp_parallelism={}.", data * fsdp)
          : std::format(
                "Change ici_context_parallelism or ici_tensor_parallelism, so that their product ({}) "
                "divides a host's {} devices or is a multiple of them.",
                context * tensor, std::ssize(chips) / hosts));
}

}  // namespace brume::xla
