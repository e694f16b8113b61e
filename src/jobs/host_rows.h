#pragma once

#include "cluster/cluster.h"
#include "engine/engine.h"

// Bringing together what each host knows of its own part of a batch. All hosts make these calls.
namespace brume {

// One value for each part, in their order.
[[nodiscard]] std::vector<std::string> gather_parts(Cluster& cluster, const HostShare& share,
                                                    const std::string& mine);

[[nodiscard]] Array gather_rows(Cluster& cluster, const HostShare& share, const Array& mine);

}  // namespace brume
