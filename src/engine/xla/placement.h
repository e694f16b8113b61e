#pragma once

#include "engine/engine.h"

namespace brume::xla {

struct Chip {
  Index id = 0;
  std::string kind;   // "TPU v5 lite"
  Index slice = 0;    // of TPUs, or the GPUs that NVLink or one machine joins
  Shape coordinates;  // in its slice's grid of links; none unless it is a TPU
  Index host = 0;     // the plugin's number for its process, which need not be that one's rank
};

struct Placement {
  Mesh mesh;
  std::vector<Chip> chips;  // in the mesh's order

  [[nodiscard]] std::string describe() const;  // "4 x TPU v5p, as data 2, fsdp 2"

  [[nodiscard]] Index hosts() const;
  [[nodiscard]] HostShare share_of(Index host) const;
  [[nodiscard]] Mesh mesh_of(Index host) const;  // for its own chips, divided as they are in the whole
};

// Fits the mesh to the chips. The busiest mesh axes get whole axes of the grid where they can, and neighbours
// along a mesh axis are neighbours in the grid. The dcn sizes run across slices. The chips of each
// host hold one of some equal runs of a batch's rows, or else an InputError gives the keys to change.
[[nodiscard]] Placement place(const MeshRequest& request, const std::vector<Chip>& chips);

}  // namespace brume::xla
