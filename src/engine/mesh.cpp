#include "engine/mesh.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <utility>

#include "base/error.h"

namespace brume {
namespace {

const std::map<std::string, std::vector<MeshAxis>> kRules{
    {"batch", {Data, Fsdp}},
    {"tokens", {Context}},
    {"embed", {Fsdp, Context}},
    {"in_channels", {Fsdp}},
    {"heads", {TensorParallel}},
    {"mlp", {TensorParallel}},
    {"out_channels", {TensorParallel}},
};

std::string as_keys(std::string_view prefix, const Mesh::Sizes& sizes) {
  std::string keys;
  for (const auto& [name, size] : std::views::zip(kMeshAxisNames, sizes))
    if (size != 1) keys += std::format("{}{}_{}_parallelism={}", keys.empty() ? "" : " ", prefix, name, size);
  return keys.empty() ? std::format("every {}_*_parallelism at 1", prefix) : keys;
}

Mesh::Sizes fit(const Mesh::Sizes& asked, Index count, std::string_view prefix, std::string_view what) {
  // Each size is cut to what divides the devices that are left. Data, or the -1, takes the rest.
  Mesh::Sizes sizes{1, 1, 1, 1};
  Index rest = count;
  for (int axis = TensorParallel; axis >= Data; --axis)
    if (asked[axis] != -1) rest /= sizes[axis] = std::gcd(asked[axis], rest);
  const auto* open = std::ranges::find(asked, -1);
  sizes[open == asked.end() ? Index{Data} : open - asked.begin()] *= rest;

  if (std::ranges::count(asked, -1) > 1)
    fail<InputError>("Only one {}_*_parallelism may be -1, but the mesh is {}. Try {}.", prefix,
                     as_keys(prefix, asked), as_keys(prefix, sizes));
  if (!std::ranges::equal(asked, sizes, [](Index a, Index b) { return a == -1 || a == b; })) {
    fail<InputError>("The mesh {} does not fit {} {}{}: its sizes must multiply to that. Try {}.",
                     as_keys(prefix, asked), count, what, count == 1 ? "" : "s", as_keys(prefix, sizes));
  }
  return sizes;
}

}  // namespace

Index Mesh::devices() const { return std::ranges::fold_left(sizes, Index{1}, std::multiplies{}); }

Mesh::Sizes Mesh::place_of(Index device) const {
  Sizes place{};
  for (int axis = TensorParallel; axis >= Data; device /= sizes[axis--]) place[axis] = device % sizes[axis];
  return place;
}

Index Mesh::device_at(const Sizes& place) const {
  Index device = 0;
  for (const auto& [size, step] : std::views::zip(sizes, place)) device = device * size + step;
  return device;
}

std::string Mesh::describe() const {
  std::string text;
  for (const auto& [name, size] : std::views::zip(kMeshAxisNames, sizes))
    if (size != 1) text += std::format("{}{} {}", text.empty() ? "" : ", ", name, size);
  return text;
}

Sharding Mesh::sharding_of(const Shape& shape, const AxisNames& names) const {
  Sharding sharding(shape.size());
  Sizes unused = sizes;
  for (const auto& [size, name, dividers] : std::views::zip(shape, names, sharding)) {
    const auto rule = kRules.find(name.name);
    if (rule == kRules.end()) continue;
    for (Index units = name.units > 0 ? name.units : size; const MeshAxis axis : rule->second) {
      if (unused[axis] == 1 || units % unused[axis] != 0) continue;
      units /= std::exchange(unused[axis], 1);
      dividers.push_back(axis);
    }
  }
  return sharding;
}

TensorType Mesh::shard_type(TensorType type, const Sharding& sharding) const {
  for (const auto& [size, dividers] : std::views::zip(type.shape, sharding))
    for (const MeshAxis axis : dividers) size /= sizes[axis];
  return type;
}

Shape Mesh::shard_origin(const Shape& shape, const Sharding& sharding, Index device) const {
  const Sizes place = place_of(device);
  Shape origin(shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i)
    for (Index size = shape[i]; const MeshAxis axis : sharding[i])
      origin[i] += place[axis] * (size /= sizes[axis]);
  return origin;
}

MeshRequest MeshRequest::fitted(Index devices_in_slice, Index slices) const {
  return {fit(within_slices, devices_in_slice, "ici", "device"), fit(across_slices, slices, "dcn", "slice")};
}

Mesh MeshRequest::mesh() const {
  Mesh mesh;
  std::ranges::transform(within_slices, across_slices, mesh.sizes.begin(), std::multiplies{});
  return mesh;
}

}  // namespace brume
