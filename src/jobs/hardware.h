#pragma once

#include "config/options.h"
#include "engine/engine.h"

namespace brume {

// The engine that the options ask for. An InputError says why it is not to be had.
[[nodiscard]] std::unique_ptr<Engine> make_engine(const Options& options);

}  // namespace brume
