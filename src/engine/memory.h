#pragma once

#include <span>
#include <string>

#include "engine/engine.h"

namespace brume {

// Programs that take turns on the same buffers and scratch memory.
[[nodiscard]] Footprint combined(std::span<const Footprint> footprints);
[[nodiscard]] Index total_bytes(const Footprint& footprint);

[[nodiscard]] std::string describe_bytes(Index bytes);  // "13.8 GB"

// Throws an InputError that gives both figures and the keys that lower the first.
[[noreturn]] void refuse_for_memory(std::string_view what, Index needed, std::optional<Index> capacity,
                                    std::string_view detail = "");

}  // namespace brume
