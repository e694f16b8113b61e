#pragma once

#include "data/feed.h"

// What the tests of clips share.
namespace brume::testing {

inline constexpr ClipRule kRule{.unit = 4, .longest = 17};

// Frame i is grey, of brightness 5 * i.
void write_ramp(const Path& file, Index frames, double fps = 16, ImageSize size = {32, 32});
[[nodiscard]] std::vector<Index> ramp_frames(const Array& pixels);  // which of them U8 pixels show

[[nodiscard]] std::string logged_by(const std::function<void()>& action);

}  // namespace brume::testing
