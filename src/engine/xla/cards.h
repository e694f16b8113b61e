#pragma once

#include "engine/xla/peers.h"

namespace brume::xla {

// The numbers of the NVIDIA cards that this process takes, where others of the job see the same ones. Nothing
// if they are all its own, as when the launcher has divided them.
[[nodiscard]] std::optional<Shape> own_cards(Peers& peers);

}  // namespace brume::xla
