#pragma once

#include <string>
#include <string_view>

#include "base/array.h"

namespace brume {

// The tensors in the bytes of a zip file that torch.save wrote: those of its dictionary, and those of the
// dictionaries in that, each under its own key. An InputError starts with `name`.
[[nodiscard]] Arrays read_torch_sample(std::string_view bytes, const std::string& name);

}  // namespace brume
