#include "formats/video/painter.h"

#include <algorithm>

#include "formats/image/framing.h"

namespace brume::video {
namespace {

constexpr Index kMostShrink = 16;  // swscale's filters have a limited length

class FrameRows final : public image::WholeImageDecoder {
 public:
  explicit FrameRows(const AVFrame& rgba) : rgba_(&rgba) {}

 protected:
  Plane decode() override { return {rgba_->data[0], rgba_->linesize[0]}; }

 private:
  const AVFrame* rgba_;
};

// Guesses as players do, and hides all else from swscale but the matrix, the range and where chroma lies.
void keep_tags_of_encoding(AVFrame& frame) {
  const bool is_high_definition = frame.width >= 1280 || frame.height > 576;
  if (frame.colorspace == AVCOL_SPC_BT2020_CL) frame.colorspace = AVCOL_SPC_BT2020_NCL;
  if (frame.colorspace == AVCOL_SPC_UNSPECIFIED || frame.colorspace == AVCOL_SPC_RESERVED)
    frame.colorspace = is_high_definition ? AVCOL_SPC_BT709 : AVCOL_SPC_SMPTE170M;
  if (frame.chroma_location == AVCHROMA_LOC_UNSPECIFIED)
    frame.chroma_location = frame.color_range == AVCOL_RANGE_JPEG ? AVCHROMA_LOC_CENTER : AVCHROMA_LOC_LEFT;
  frame.color_primaries = AVCOL_PRI_UNSPECIFIED;
  frame.color_trc = AVCOL_TRC_UNSPECIFIED;
  frame.flags &= ~AV_FRAME_FLAG_INTERLACED;
  av_frame_side_data_free(&frame.side_data, &frame.nb_side_data);
}

Owned<AVFrame> converted(SwsContext& scaler, const AVFrame& frame, Owned<AVFrame> result) {
  if (sws_scale_frame(&scaler, result.get(), &frame) < 0) {
    image::refuse_damaged(std::format("its colours ({} with matrix {}) are not supported",
                                      av_get_pix_fmt_name(static_cast<AVPixelFormat>(frame.format)),
                                      static_cast<int>(frame.colorspace)));
  }
  return result;
}

Owned<AVFrame> tone_mapped(const AVFrame& light, ImageSize size) {
  thread_local const Owned<SwsContext> mapper = new_scaler();
  mapper->intent = SWS_INTENT_PERCEPTUAL;
  Owned<AVFrame> result = new_frame(size, AV_PIX_FMT_RGBA);
  result->color_primaries = AVCOL_PRI_BT709;
  result->color_trc = AVCOL_TRC_IEC61966_2_1;
  return converted(*mapper, light, std::move(result));
}

}  // namespace

void Painter::paint(AVFrame& frame, image::Header header, std::span<std::uint8_t> levels) {
  // Shrinking first leaves fewer pixels to convert, but would let the colours of transparent ones bleed.
  if (!header.has_alpha) {
    const ImageSize scaled = image::scaled_size(header, framing_);
    const auto shrunk = [](Index side, Index wanted) {
      return std::clamp(wanted, ceil_div(side, kMostShrink), side);
    };
    header.stored = {shrunk(frame.height, scaled.height), shrunk(frame.width, scaled.width)};
  }
  const AVColorPrimaries primaries = frame.color_primaries;
  const AVColorTransferCharacteristic transfer = frame.color_trc;
  const bool is_hdr = transfer == AVCOL_TRC_SMPTE2084 || transfer == AVCOL_TRC_ARIB_STD_B67;
  keep_tags_of_encoding(frame);
  Owned<AVFrame> rgba =
      converted(*scaler_, frame, new_frame(header.stored, is_hdr ? AV_PIX_FMT_RGBA64 : AV_PIX_FMT_RGBA));
  if (is_hdr) {
    rgba->color_primaries = primaries;
    rgba->color_trc = transfer;
    rgba = tone_mapped(*rgba, header.stored);
  } else {
    header.colours = {.primaries = primaries, .transfer = transfer};
  }
  FrameRows rows(*rgba);
  rows.header = std::move(header);
  image::draw(rows, framing_, levels);
}

}  // namespace brume::video
