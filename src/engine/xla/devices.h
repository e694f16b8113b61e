#pragma once

#include "engine/engine.h"
#include "engine/xla/placement.h"
#include "engine/xla/plugin.h"

namespace brume::xla {

// A tensor on the devices.
struct Buffer {
  TensorType type;
  Sharding sharding;
  std::vector<std::shared_ptr<PJRT_Buffer>> shards;  // in the mesh's order
};

// Moves tensors between the host and the mesh, a shard at a time, without waiting for the devices.
class Devices {
 public:
  Devices(const Plugin& plugin, PJRT_Client* client, const Placement& placement);

  [[nodiscard]] Buffer upload(const Array& values, const Sharding& sharding) const;
  [[nodiscard]] Reading download(const Buffer& buffer) const;
  [[nodiscard]] std::optional<Index> capacity() const;  // of one device, in bytes

 private:
  const Plugin* plugin_;
  PJRT_Client* client_;
  Mesh mesh_;
  std::vector<PJRT_Device*> devices_;
};

}  // namespace brume::xla
