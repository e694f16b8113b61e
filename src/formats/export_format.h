#pragma once

#include <cstdint>

namespace brume {

enum class ExportFormat : std::uint8_t { Diffusers, SingleFile, Original, Peft, Kohya };

}  // namespace brume
