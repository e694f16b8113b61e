#pragma once

#include "formats/image.h"

// Video files: MP4, MOV, WebM, MKV, AVI and animated GIF. Every function may be called from many threads.
namespace brume {

// The size of a clip. A still picture has one frame.
struct Extent {
  ImageSize size;
  Index frames = 1;

  auto operator<=>(const Extent&) const = default;
};

inline constexpr Index kMostVideoPixels = 40'000'000;  // in a frame; 8K has 33 million
inline constexpr Index kLongestVideoSide = 16'384;
inline constexpr Index kMostVideoFrames = 1'000'000;     // in a file
inline constexpr Index kMostClipPixels = 2'000'000'000;  // in all that decode_video gives

[[nodiscard]] bool has_video_extension(const Path& file);  // in any case. GIF counts as an image's.
// By its content. A GIF is one only if it has several frames.
[[nodiscard]] bool is_video(std::string_view bytes);

struct VideoFacts {
  ImageSize size;      // upright, in square pixels
  Index frames = 0;    // that the file shows
  double seconds = 0;  // from the start of its first frame to the end of its last

  [[nodiscard]] double rate() const { return static_cast<double>(frames) / seconds; }
  [[nodiscard]] Index frames_at(double fps) const;  // the most that decode_video can give
};

// These take a file's contents. An InputError, which starts with `name`, says that it is damaged, cut short,
// of another format or past the limits.
[[nodiscard]] VideoFacts inspect_video(std::string_view bytes, const std::string& name);  // decodes little
// U8 [frames, height, width, 3], upright and in full-range RGB: what is on show at 0, 1 / fps, 2 / fps and so
// on.
[[nodiscard]] Array decode_video(std::string_view bytes, const std::string& name, const Framing& framing,
                                 Index frames, double fps);

// Writes float32 [frames, height, width, 3] in [-1, 1], atomically, as an MP4 file that browsers play.
// H.264 needs even sides of 16 or more, so smaller clips are enlarged and an odd side repeats its last line.
void write_video(const Path& file, const Array& pixels, double fps);

}  // namespace brume
