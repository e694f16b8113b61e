#pragma once

#include <optional>

#include "engine/xla/settings.h"

// What hardware this machine has, and where its plugins are. Nothing here loads one.
namespace brume::xla {

// The accelerator that this process can see, if any. `root` holds /dev and /sys.
[[nodiscard]] std::optional<Platform> find_accelerator(const Path& root = "/");

// Searches Brume's own folders, then PYTHONPATH and the Python installations that are in use.
[[nodiscard]] std::optional<Path> find_plugin(Platform platform);
[[nodiscard]] std::string how_to_install(Platform platform);  // a sentence

[[nodiscard]] Platform platform_of_plugin(const Path& file);  // by its name

}  // namespace brume::xla
