#pragma once

#include "formats/image.h"

// For the suites that link the formats.
namespace brume::testing {

[[nodiscard]] inline Array read_image(const Path& file, const Framing& framing) {
  return to_signed_unit(decode_image(read_file(file), file, framing));
}

// At its own size.
[[nodiscard]] inline Array read_image(const Path& file) {
  const ImageSize size = inspect_image(read_file(file), file).size;
  return read_image(file, {size.height, size.width});
}

}  // namespace brume::testing
