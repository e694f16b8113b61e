#pragma once

#include "engine/engine.h"
#include "engine/xla/settings.h"

namespace brume {

// The engine that lowers graphs to StableHLO and runs them through a PJRT plugin, on all of its devices,
// those of other hosts included. Those hosts make one each. An InputError explains a plugin that is missing,
// hardware that does not start, or a mesh that does not fit.
[[nodiscard]] std::unique_ptr<Engine> make_xla_engine(const XlaSettings& settings);

// One that compiles for hardware that is not here, such as "h100x8" or "v5p-8", and can run nothing. The
// name decides the platform.
[[nodiscard]] std::unique_ptr<Engine> make_absent_engine(XlaSettings settings, const std::string& topology);
[[nodiscard]] Platform platform_of_topology(const std::string& topology);

}  // namespace brume
