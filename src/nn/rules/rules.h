#pragma once

#include <memory>

#include "nn/update_rule.h"

// The optimisers' update rules.
namespace brume::rules {

// Prefixes of their buffers.
inline constexpr auto kFirstMoment = "first_moment/";
inline constexpr auto kSecondMoment = "second_moment/";

[[nodiscard]] std::unique_ptr<UpdateRule> adamw();
[[nodiscard]] std::unique_ptr<UpdateRule> adamw_8bit();
[[nodiscard]] std::unique_ptr<UpdateRule> adafactor();
[[nodiscard]] std::unique_ptr<UpdateRule> prodigy();

}  // namespace brume::rules
