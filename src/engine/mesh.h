#pragma once

#include <array>
#include <string_view>

#include "graph/axis_names.h"

namespace brume {

// From the axis that needs the least of the network to the one that needs the most.
enum MeshAxis : std::uint8_t { Data, Fsdp, Context, TensorParallel };
inline constexpr std::array<std::string_view, 4> kMeshAxisNames{"data", "fsdp", "context", "tensor"};

// For each axis of a tensor, the mesh axes that divide it, the slowest first. Along the others it is copied.
using Sharding = std::vector<std::vector<MeshAxis>>;

// Devices as a grid, numbered in row-major order.
struct Mesh {
  using Sizes = std::array<Index, 4>;
  Sizes sizes{1, 1, 1, 1};

  [[nodiscard]] Index devices() const;
  [[nodiscard]] Index batch_parts() const { return sizes[Data] * sizes[Fsdp]; }
  [[nodiscard]] Sizes place_of(Index device) const;
  [[nodiscard]] Index device_at(const Sizes& place) const;
  [[nodiscard]] std::string describe() const;  // "data 2, fsdp 4"

  // The rules: batches divide over data and fsdp, tokens over context, the width of weights over fsdp, and
  // heads and hidden layers over tensor. An axis that would not divide evenly stays whole.
  [[nodiscard]] Sharding sharding_of(const Shape& shape, const AxisNames& names) const;

  [[nodiscard]] TensorType shard_type(TensorType type, const Sharding& sharding) const;
  [[nodiscard]] Shape shard_origin(const Shape& shape, const Sharding& sharding, Index device) const;
};

// What the ici_* and dcn_* keys ask for. One size in each may be -1, for all devices that the others leave.
struct MeshRequest {
  Mesh::Sizes within_slices{-1, 1, 1, 1};
  Mesh::Sizes across_slices{-1, 1, 1, 1};

  // The same without -1. An InputError gives values that would fit.
  [[nodiscard]] MeshRequest fitted(Index devices_in_slice, Index slices) const;
  [[nodiscard]] Mesh mesh() const;  // of a fitted one
};

}  // namespace brume
