#include "formats/video/ffmpeg.h"

#include <array>
#include <cstdio>
#include <mutex>

#include "formats/image/decoder.h"

namespace brume::video {
namespace {

void note(void* source, int level, const char* format, va_list arguments) {
  constexpr std::size_t kMostKept = 4096;
  if (level > AV_LOG_ERROR || source == nullptr ||
      *static_cast<const AVClass**>(source) != avformat_get_class())
    return;
  auto* errors = static_cast<std::string*>(static_cast<AVFormatContext*>(source)->opaque);
  if (errors == nullptr || errors->size() > kMostKept) return;
  std::array<char, 200> line{};
  (void)std::vsnprintf(line.data(), line.size(), format, arguments);
  errors->append(line.data());
}

}  // namespace

void capture_log() {
  static std::once_flag once;
  std::call_once(once, av_log_set_callback, note);
}

std::string describe(int status) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  return av_make_error_string(text.data(), text.size(), status);
}

void check_input(int status) {
  if (status == AVERROR_EOF) image::refuse_cut_short();
  if (status < 0)
    image::refuse_damaged(status == AVERROR_PATCHWELCOME ? "it uses a feature that FFmpeg lacks"
                                                         : "it is damaged");
}

Owned<SwsContext> new_scaler() {
  Owned<SwsContext> scaler = own(sws_alloc_context());
  scaler->flags = SWS_FULL_CHR_H_INT | SWS_FULL_CHR_H_INP | SWS_ACCURATE_RND | SWS_BITEXACT;
  scaler->scaler = SWS_SCALE_LANCZOS;
  scaler->dither = SWS_DITHER_NONE;
  scaler->threads = 1;
  return scaler;
}

Owned<AVFrame> new_frame(ImageSize size, AVPixelFormat format) {
  Owned<AVFrame> frame = own(av_frame_alloc());
  frame->height = static_cast<int>(size.height);
  frame->width = static_cast<int>(size.width);
  frame->format = format;
  return frame;
}

}  // namespace brume::video
