#pragma once

#include <vector>

#include "formats/image/decoder.h"
#include "formats/video/ffmpeg.h"

namespace brume::video {

[[nodiscard]] bool is_hdr(AVColorTransferCharacteristic transfer);  // PQ or HLG

// 16-bit RGBA -> pixels with sRGB's curve and the same primaries, as bright as an HDR photograph comes out.
// swscale's own mapping takes seconds to set up, and darkens all that is not a highlight.
[[nodiscard]] std::vector<image::Pixel> tone_mapped(const AVFrame& rgba,
                                                    AVColorTransferCharacteristic transfer);

}  // namespace brume::video
