#pragma once

#include "engine/xla/placement.h"
#include "engine/xla/plugin.h"

namespace brume::xla {

// A serialised CompileOptionsProto, for one program that is partitioned over the chips by Shardy. `flags` are
// XLA's, as texts, whole numbers and truths.
[[nodiscard]] std::string compile_options(const std::vector<Chip>& chips, const NamedValues& flags,
                                          bool arguments_as_tuple);

}  // namespace brume::xla
