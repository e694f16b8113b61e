#include "formats/video/frames.h"

extern "C" {
#include <libavutil/intreadwrite.h>
}

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "formats/video.h"

namespace brume::video {
namespace {

using image::Refusal;

// What cameras and editors write. FFmpeg's hundreds of other decoders are less well tried.
constexpr std::array kCodecs{
    AV_CODEC_ID_H263,       AV_CODEC_ID_H264,       AV_CODEC_ID_HEVC,    AV_CODEC_ID_VVC,
    AV_CODEC_ID_VP8,        AV_CODEC_ID_VP9,        AV_CODEC_ID_AV1,     AV_CODEC_ID_THEORA,
    AV_CODEC_ID_MPEG1VIDEO, AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_MPEG4,   AV_CODEC_ID_MSMPEG4V2,
    AV_CODEC_ID_MSMPEG4V3,  AV_CODEC_ID_MJPEG,      AV_CODEC_ID_PRORES,  AV_CODEC_ID_DNXHD,
    AV_CODEC_ID_CFHD,       AV_CODEC_ID_APV,        AV_CODEC_ID_DVVIDEO, AV_CODEC_ID_FFV1,
    AV_CODEC_ID_HUFFYUV,    AV_CODEC_ID_FFVHUFF,    AV_CODEC_ID_UTVIDEO, AV_CODEC_ID_RAWVIDEO,
    AV_CODEC_ID_V210,       AV_CODEC_ID_QTRLE,      AV_CODEC_ID_PNG,     AV_CODEC_ID_GIF};

void check_size(Index height, Index width) {
  if (std::max(height, width) > kLongestVideoSide || height * width > kMostVideoPixels) {
    throw Refusal(std::format("has {} x {} pixels, and the limit for a video is {} million, or {} on a side",
                              width, height, kMostVideoPixels / 1'000'000, kLongestVideoSide));
  }
}

const AVCodec* decoder_for(const AVStream& stream) {
  const AVCodecID id = stream.codecpar->codec_id;
  const AVCodec* decoder = std::ranges::contains(kCodecs, id) ? avcodec_find_decoder(id) : nullptr;
  // FFmpeg's own decoders leave out WebM's alpha.
  if (av_dict_get(stream.metadata, "alpha_mode", nullptr, 0) != nullptr &&
      (id == AV_CODEC_ID_VP8 || id == AV_CODEC_ID_VP9))
    decoder = avcodec_find_decoder_by_name(id == AV_CODEC_ID_VP8 ? "libvpx" : "libvpx-vp9");
  if (decoder == nullptr)
    throw Refusal(
        std::format("has a codec that cannot be read ({}). Convert it to H.264", avcodec_get_name(id)));
  return decoder;
}

Owned<AVCodecContext> open_decoder(const AVStream& stream) {
  check_size(stream.codecpar->height, stream.codecpar->width);
  Owned<AVCodecContext> decoder = own(avcodec_alloc_context3(decoder_for(stream)));
  check_input(avcodec_parameters_to_context(decoder.get(), stream.codecpar));
  decoder->pkt_timebase = stream.time_base;
  decoder->thread_count = 1;
  decoder->max_pixels = kMostVideoPixels + (128 * kLongestVideoSide);  // it counts its padding
  decoder->flags |= AV_CODEC_FLAG_UNALIGNED | AV_CODEC_FLAG_BITEXACT;  // the first, to crop exactly
  // H.264's decoder marks damaged frames, and would explode at harmless faults of metadata. Unless it is
  // strict, it guesses how far frames are reordered, and drops one when it is wrong.
  if (decoder->codec_id == AV_CODEC_ID_H264)
    decoder->strict_std_compliance = FF_COMPLIANCE_STRICT;
  else
    decoder->err_recognition = AV_EF_EXPLODE;
  check_input(avcodec_open2(decoder.get(), nullptr, nullptr));
  return decoder;
}

// EXIF's code for the nearest quarter turn. The matrix takes (x, y) to (ax + cy, bx + dy).
int orientation_of(const AVFrameSideData& display_matrix) {
  std::array<std::int32_t, 5> matrix{};
  std::memcpy(matrix.data(), display_matrix.data, std::min(display_matrix.size, sizeof(matrix)));
  const auto [a, b, perspective, c, d] = matrix;
  if (std::abs(Index{a}) >= std::abs(Index{b})) return d < 0 ? 4 - int{a < 0} : 1 + int{a < 0};
  return b < 0 ? 8 - int{c < 0} : 5 + int{c < 0};
}

}  // namespace

Frames::Frames(std::string_view bytes, bool first_only)
    : container_(bytes), decoder_(open_decoder(container_.stream())), first_only_(first_only) {}

void Frames::advance() {
  int status = 0;
  while ((status = avcodec_receive_frame(decoder_.get(), frame_.get())) == AVERROR(EAGAIN)) feed();
  if (status == AVERROR_EOF) image::refuse_damaged("some of its frames are missing");
  check_input(status);
  if (frame_->decode_error_flags != 0 || (frame_->flags & AV_FRAME_FLAG_CORRUPT) != 0)
    check_input(AVERROR_INVALIDDATA);
  check_size(frame_->height, frame_->width);
  crop();
  // A stream may state it only once.
  if (const AVFrameSideData* matrix = av_frame_get_side_data(frame_.get(), AV_FRAME_DATA_DISPLAYMATRIX))
    orientation_ = orientation_of(*matrix);
}

image::Header Frames::header() const {
  const AVRational declared = container_.stream().sample_aspect_ratio;
  const AVRational aspect = declared.num > 0 ? declared : frame_->sample_aspect_ratio;
  const bool is_square =
      aspect.num <= 0 || aspect.den <= 0 || container_.format() == Format::Gif;  // as in browsers
  const Index width = is_square ? frame_->width : std::max(std::llround(frame_->width * av_q2d(aspect)), 1LL);
  check_size(frame_->height, width);
  const AVPixFmtDescriptor* layout = av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame_->format));
  return {.stored = {frame_->height, frame_->width},
          .orientation = orientation_,
          .has_alpha = (layout->flags & AV_PIX_FMT_FLAG_ALPHA) != 0,
          .in_square_pixels = ImageSize{frame_->height, width}};
}

void Frames::feed() {
  const AVPacket* packet = has_fed_enough_ ? nullptr : container_.next();
  has_fed_enough_ = packet == nullptr || (first_only_ && container_.is_shown(*packet));
  check_input(avcodec_send_packet(decoder_.get(), packet));
}

void Frames::crop() {
  const AVCodecParameters& parameters = *container_.stream().codecpar;
  const AVPacketSideData* edges = av_packet_side_data_get(
      parameters.coded_side_data, parameters.nb_coded_side_data, AV_PKT_DATA_FRAME_CROPPING);
  if (edges == nullptr || edges->size < 16) return;
  frame_->crop_top = AV_RL32(edges->data);
  frame_->crop_bottom = AV_RL32(edges->data + 4);
  frame_->crop_left = AV_RL32(edges->data + 8);
  frame_->crop_right = AV_RL32(edges->data + 12);
  check_input(av_frame_apply_cropping(frame_.get(), AV_FRAME_CROP_UNALIGNED));
}

}  // namespace brume::video
