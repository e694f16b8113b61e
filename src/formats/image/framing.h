#pragma once

#include "formats/image/decoder.h"

// Framing, for images and for the frames of videos. Other layers include formats/image.h.
namespace brume::image {

void check_framing(const Framing& framing);

[[nodiscard]] ImageSize upright_size(const Header& header);

// Before it is cropped and turned.
[[nodiscard]] ImageSize scaled_size(const Header& header, const Framing& framing);

// Fills [height, width, 3] as decode_image does.
void draw(Decoder& decoder, const Framing& framing, std::span<std::uint8_t> levels);

}  // namespace brume::image
