#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/video.h"

namespace brume {

struct Picture {
  Array pixels;               // [height, width, 3], or with frames before them: U8, or float32 in [-1, 1]
  std::optional<Array> mask;  // U8 [height, width], if the loss is masked
};

// The bytes of a sample's files. An InputError says which of them is at fault.
struct PictureFiles {
  std::string name;
  std::string_view image;
  std::string_view mask;  // may be empty

  [[nodiscard]] ImageFacts check() const;  // that both can be decoded
  [[nodiscard]] Picture decode(const Framing& framing, bool masked) const;
};

}  // namespace brume
