#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <memory>
#include <string>

#include "formats/image.h"

// What the sources that use FFmpeg share. Other layers include formats/video.h.
namespace brume::video {

struct Release {
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVFormatContext* format) const { avformat_free_context(format); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(SwsContext* scaler) const { sws_free_context(&scaler); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

template <class T>
[[nodiscard]] T* allocated(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

template <class T>
[[nodiscard]] Owned<T> own(T* object) {
  return Owned<T>(allocated(object));
}

// Comes before any other use of FFmpeg. Its log is dropped, except that a demuxer's errors are added to the
// std::string that its `opaque` points to.
void capture_log();

[[nodiscard]] std::string describe(int status);
void check_input(int status);  // blames the file if it is negative

// Works on the calling thread, and gives the same on every processor.
[[nodiscard]] Owned<SwsContext> new_scaler();
[[nodiscard]] Owned<AVFrame> new_frame(ImageSize size, AVPixelFormat format);  // without pixels

}  // namespace brume::video
