#pragma once

#include "engine/xla/peers.h"
#include "engine/xla/settings.h"

namespace brume::xla {

// Finds the platform's plugin, and loads it with the libraries and variables that it needs. These two explain
// their failures in an InputError. `peers` is null for a host that is alone.
[[nodiscard]] const Plugin& start_plugin(const XlaSettings& settings);
[[nodiscard]] std::shared_ptr<PJRT_Client> start_client(const Plugin& plugin, const XlaSettings& settings,
                                                        Peers* peers);

// The folder of NVIDIA's packages that lies beside the GPU plugin, whether or not it exists.
[[nodiscard]] Path nvidia_packages(const Path& plugin_file);

}  // namespace brume::xla
