// H.264 in MP4, through OpenH264.
#include <algorithm>
#include <cstring>

#include "formats/image/decoder.h"
#include "formats/image/encode.h"
#include "formats/video.h"
#include "formats/video/ffmpeg.h"

namespace brume {
namespace {

using video::own;
using video::Owned;

constexpr Index kShortestSide = 16;
constexpr Index kMostBlocks = 36'864;  // of 16 x 16 pixels, in H.264's level 5.2
constexpr int kQuantiser = 12;         // OpenH264's finest

void check(int status) {
  if (status < 0) fail("Cannot encode a video: {}.", video::describe(status));
}

// Takes U8 [height, width, 3], and repeats each pixel `zoom` times, and the last ones up to `size`.
Owned<AVFrame> enlarged(const Array& levels, Index zoom, ImageSize size) {
  Owned<AVFrame> rgb = video::new_frame(size, AV_PIX_FMT_RGB24);
  check(av_frame_get_buffer(rgb.get(), 0));
  for (Index y = 0; y < size.height; ++y) {
    const std::span row = levels.row(std::min(y / zoom, levels.shape()[0] - 1)).values<std::uint8_t>();
    for (Index x = 0; x < size.width; ++x)
      std::memcpy(rgb->data[0] + (y * rgb->linesize[0]) + (3 * x),
                  &row[std::min(x / zoom * 3, std::ssize(row) - 3)], 3);
  }
  return rgb;
}

Owned<AVCodecContext> open_encoder(ImageSize size, AVRational rate) {
  const AVCodec* codec = avcodec_find_encoder_by_name("libopenh264");
  if (codec == nullptr) fail("FFmpeg lacks OpenH264. Install Brume's libraries again.");
  Owned<AVCodecContext> encoder = own(avcodec_alloc_context3(codec));
  encoder->height = static_cast<int>(size.height);
  encoder->width = static_cast<int>(size.width);
  encoder->framerate = rate;
  encoder->time_base = av_inv_q(rate);
  encoder->pix_fmt = AV_PIX_FMT_YUV420P;
  encoder->color_range = AVCOL_RANGE_MPEG;
  encoder->colorspace = AVCOL_SPC_BT709;
  encoder->color_primaries = AVCOL_PRI_BT709;
  encoder->color_trc = AVCOL_TRC_BT709;
  encoder->chroma_sample_location = AVCHROMA_LOC_LEFT;
  encoder->profile = AV_PROFILE_H264_HIGH;
  encoder->qmin = encoder->qmax = kQuantiser;
  encoder->gop_size = 120;
  encoder->thread_count = encoder->slices = 1;
  encoder->flags |= AV_CODEC_FLAG_GLOBAL_HEADER | AV_CODEC_FLAG_BITEXACT;
  check(avcodec_open2(encoder.get(), nullptr, nullptr));
  return encoder;
}

// Builds a file in memory.
class Mp4 {
 public:
  Mp4(ImageSize size, Index frames, AVRational rate) : encoder_(open_encoder(size, rate)) {
    AVFormatContext* muxer = nullptr;
    check(avformat_alloc_output_context2(&muxer, nullptr, "mp4", nullptr));
    muxer_.reset(muxer);
    check(avio_open_dyn_buf(&muxer->pb));
    output_.reset(muxer->pb);
    muxer->flags |= AVFMT_FLAG_BITEXACT;
    stream_ = video::allocated(avformat_new_stream(muxer, nullptr));
    check(avcodec_parameters_from_context(stream_->codecpar, encoder_.get()));
    stream_->time_base = encoder_->time_base;
    // Room for the index before the frames, so that playing can start at once.
    check(av_opt_set_int(muxer->priv_data, "moov_size", 1024 + (32 * frames), 0));
    check(avformat_write_header(muxer, nullptr));
  }

  void add(const AVFrame& rgb) {
    const Owned<AVFrame> yuv = video::new_frame({rgb.height, rgb.width}, encoder_->pix_fmt);
    yuv->color_range = encoder_->color_range;
    yuv->colorspace = encoder_->colorspace;
    yuv->chroma_location = encoder_->chroma_sample_location;
    check(sws_scale_frame(scaler_.get(), yuv.get(), &rgb));
    yuv->pts = encoder_->frame_num;
    encode(yuv.get());
  }

  // Valid as long as this object.
  std::string_view finish() {
    encode(nullptr);
    check(av_write_trailer(muxer_.get()));
    std::uint8_t* bytes = nullptr;
    const int size = avio_get_dyn_buf(output_.get(), &bytes);
    check(output_->error);
    return image::as_text(bytes, size);
  }

 private:
  static void release(AVIOContext* output) {
    std::uint8_t* bytes = nullptr;
    avio_close_dyn_buf(output, &bytes);
    av_free(bytes);
  }

  void encode(const AVFrame* frame) {
    check(avcodec_send_frame(encoder_.get(), frame));
    const Owned<AVPacket> packet = own(av_packet_alloc());
    int status = 0;
    while ((status = avcodec_receive_packet(encoder_.get(), packet.get())) == 0) {
      packet->duration = 1;  // or the last frame would not be shown
      av_packet_rescale_ts(packet.get(), encoder_->time_base, stream_->time_base);
      check(av_write_frame(muxer_.get(), packet.get()));
    }
    if (status != AVERROR(EAGAIN) && status != AVERROR_EOF) check(status);
  }

  Owned<AVCodecContext> encoder_;
  Owned<SwsContext> scaler_ = video::new_scaler();
  std::unique_ptr<AVIOContext, void (*)(AVIOContext*)> output_{nullptr, release};
  Owned<AVFormatContext> muxer_;
  AVStream* stream_ = nullptr;
};

}  // namespace

void write_video(const Path& file, const Array& pixels, double fps) {
  const Shape& shape = pixels.shape();
  if (shape.size() != 4 || shape[3] != 3 || pixels.size() == 0)
    fail("A clip has the shape [frames, height, width, 3], not {}.", to_string(shape));
  if (!(fps >= 0.01) || fps > 1000)
    fail<InputError>("Cannot write {} at {} frames a second. Choose from 0.01 to 1000.", file.string(), fps);
  const Index zoom = ceil_div(kShortestSide, std::min(shape[1], shape[2]));
  const ImageSize size{2 * ceil_div(zoom * shape[1], 2), 2 * ceil_div(zoom * shape[2], 2)};
  if (ceil_div(size.height, 16) * ceil_div(size.width, 16) > kMostBlocks) {
    fail<InputError>(
        "Cannot write {}: frames of {} x {} pixels are more than H.264's 4096 x 2304. Choose a lower "
        "resolution.",
        file.string(), size.width, size.height);
  }
  video::capture_log();
  Mp4 mp4(size, shape[0], av_d2q(fps, 1'000'000));
  for (Index i = 0; i < shape[0]; ++i) mp4.add(*enlarged(image::to_levels(pixels.row(i)), zoom, size));
  write_file(file, mp4.finish());
}

}  // namespace brume
