#pragma once

#include "base/shape.h"

namespace brume {

// What a video model takes: clips of one frame more than a multiple of `unit`, up to `longest`.
struct ClipRule {
  Index unit = 4;
  Index longest = 81;
};

}  // namespace brume
