#pragma once

#include "formats/single_file/layout.h"

// Which kind of model some weights are, by their names and shapes.
namespace brume::single_file {

using Networks = std::map<std::string, StoredTensors>;  // by part, and under diffusers' names

// An InputError names `where` if they are no whole model, or a variant that Brume does not implement.
[[nodiscard]] Kind recognise(const Networks& networks, const std::string& where);

// An InputError says that `network` is not of the model's family, and so cannot be its part `which`.
void check_family(const StoredTensors& network, const std::string& which, const StoredModel& model);

}  // namespace brume::single_file
