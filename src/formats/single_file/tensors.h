#pragma once

#include "formats/single_file/names.h"

// Carries out a translation's recipes, a tensor at a time as each is read, and leaves out its strangers.
// An InputError names a tensor that is missing or has a shape that its recipe cannot work on.
namespace brume::single_file {

[[nodiscard]] StoredTensors joined(const StoredTensors& diffusers, const Translation& translation);
[[nodiscard]] StoredTensors separated(const StoredTensors& single, const Translation& translation);

// An InputError says that the tensor is missing, or lacks the axis, or that its extent is no width.
[[nodiscard]] Index extent_of(const StoredTensors& tensors, const std::string& name, std::size_t axis);

}  // namespace brume::single_file
