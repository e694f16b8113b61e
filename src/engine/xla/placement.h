#pragma once

#include "engine/mesh.h"

namespace brume::xla {

struct Chip {
  Index id = 0;
  std::string kind;  // "TPU v5 lite"
  Index slice = 0;
  Shape coordinates;  // in its slice's grid of links; none unless it is a TPU
};

struct Placement {
  Mesh mesh;
  std::vector<Chip> chips;  // in the mesh's order

  [[nodiscard]] std::string describe() const;  // "4 x TPU v5p, as data 2, fsdp 2"
};

// Fits the mesh to the chips. The busiest mesh axes get whole axes of the grid where they can, and neighbours
// along a mesh axis are neighbours in the grid. The dcn sizes run across slices.
[[nodiscard]] Placement place(const MeshRequest& request, const std::vector<Chip>& chips);

}  // namespace brume::xla
