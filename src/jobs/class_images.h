#pragma once

#include "families/family.h"

namespace brume {

// Gives DreamBooth's folder of class pictures, after having the pretrained model draw any that it lacks. The
// engine must hold no weights, and is left so.
[[nodiscard]] Path complete_class_images(Engine& engine, const Family& trained, const Options& options);

}  // namespace brume
