#include "formats/video/painter.h"

#include <algorithm>

#include "formats/image/framing.h"
#include "formats/video/hdr.h"

namespace brume::video {
namespace {

constexpr Index kMostShrink = 16;  // swscale's filters have a limited length

class FrameRows final : public image::WholeImageDecoder {
 public:
  FrameRows(image::Header of_rows, const std::uint8_t* first, Index stride) : rows_{first, stride} {
    header = std::move(of_rows);
  }

 protected:
  Plane decode() override { return rows_; }

 private:
  Plane rows_;
};

// Guesses as players do, and hides all else from swscale but the matrix, the range and where chroma lies.
void keep_tags_of_encoding(AVFrame& frame) {
  const bool is_high_definition = frame.width >= 1280 || frame.height > 576;
  if (frame.colorspace == AVCOL_SPC_BT2020_CL) frame.colorspace = AVCOL_SPC_BT2020_NCL;
  if (frame.colorspace == AVCOL_SPC_UNSPECIFIED || frame.colorspace == AVCOL_SPC_RESERVED)
    frame.colorspace = is_high_definition ? AVCOL_SPC_BT709 : AVCOL_SPC_SMPTE170M;
  if (frame.chroma_location == AVCHROMA_LOC_UNSPECIFIED) frame.chroma_location = AVCHROMA_LOC_LEFT;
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
  const AVColorTransferCharacteristic transfer = frame.color_trc;
  header.colours = {.primaries = frame.color_primaries,
                    .transfer = is_hdr(transfer) ? AVCOL_TRC_IEC61966_2_1 : transfer};
  keep_tags_of_encoding(frame);
  const Owned<AVFrame> rgba = converted(
      *scaler_, frame, new_frame(header.stored, is_hdr(transfer) ? AV_PIX_FMT_RGBA64 : AV_PIX_FMT_RGBA));
  const auto draw = [&](const std::uint8_t* first, Index stride) {
    FrameRows rows(header, first, stride);
    image::draw(rows, framing_, levels);
  };
  if (is_hdr(transfer))
    draw(image::unsigned_data(tone_mapped(*rgba, transfer).data()),
         rgba->width * Index{sizeof(image::Pixel)});
  else
    draw(rgba->data[0], rgba->linesize[0]);
}

}  // namespace brume::video
