#pragma once

#include <optional>
#include <string_view>

#include "formats/video/ffmpeg.h"
#include "formats/video/format.h"

namespace brume::video {

// The video of a file in memory, packet by packet. It opens nothing that the file names.
class Container {
 public:
  explicit Container(std::string_view bytes);
  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;
  ~Container() = default;

  // In the order of decoding, from the first key frame. Null at the end.
  [[nodiscard]] const AVPacket* next();

  // Other packets are only there for later ones to refer to.
  [[nodiscard]] bool is_shown(const AVPacket& packet) const;

  [[nodiscard]] Format format() const { return format_; }
  [[nodiscard]] const AVStream& stream() const { return *stream_; }

 private:
  static int read(void* self, std::uint8_t* into, int size);
  static std::int64_t seek(void* self, std::int64_t offset, int from);
  static void release(AVIOContext* input);

  void open();
  void choose_stream();
  void check_index() const;
  void check(int status);
  [[nodiscard]] bool lacks_its_references(const AVPacket& packet);

  std::string_view bytes_;
  Format format_;
  Index at_ = 0;
  std::string errors_;  // that the demuxer has logged
  std::unique_ptr<AVIOContext, void (*)(AVIOContext*)> input_{nullptr, release};
  std::unique_ptr<AVFormatContext, void (*)(AVFormatContext*)> demuxer_{
      nullptr, [](AVFormatContext* demuxer) { avformat_close_input(&demuxer); }};
  AVStream* stream_ = nullptr;
  Owned<AVPacket> packet_ = own(av_packet_alloc());
  Index packets_ = 0;
  std::optional<std::int64_t> first_key_time_;
  bool is_past_start_ = false;
};

}  // namespace brume::video
