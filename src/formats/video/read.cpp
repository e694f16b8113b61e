#include <algorithm>
#include <array>
#include <cmath>

#include "base/ascii.h"
#include "formats/image/framing.h"
#include "formats/video.h"
#include "formats/video/frames.h"
#include "formats/video/painter.h"
#include "formats/video/timeline.h"

namespace brume {
namespace {

VideoFacts timing_of(const video::Timeline& timeline) {
  return {.frames = std::ssize(timeline.starts), .seconds = timeline.end};
}

void check_request(const Framing& framing, Index frames, double fps) {
  image::check_framing(framing);
  if (frames < 1 || !std::isnormal(fps) || fps < 0)
    fail("A clip cannot have {} frames at {} a second.", frames, fps);
  if (frames > kMostClipPixels / (framing.height * framing.width)) {
    fail<InputError>(
        "A clip of {} frames of {} x {} pixels is past the limit of {} billion pixels. Choose fewer or "
        "smaller frames.",
        frames, framing.width, framing.height, kMostClipPixels / 1'000'000'000);
  }
}

}  // namespace

bool has_video_extension(const Path& file) {
  // From .mpg on, they cannot be read. They are here so that such files are reported rather than passed over.
  constexpr auto kExtensions =
      std::to_array<std::string_view>({".mp4", ".m4v", ".mov", ".3gp", ".webm", ".mkv", ".avi", ".mpg",
                                       ".mpeg", ".mts", ".m2ts", ".wmv", ".flv"});
  return std::ranges::contains(kExtensions, lower_case(file.extension().native()));
}

bool is_video(std::string_view bytes) {
  const std::optional format = video::format_of(bytes);
  return format == video::Format::Gif ? image::is_animated_gif(bytes) : format.has_value();
}

Index VideoFacts::frames_at(double fps) const {
  const double rounding = std::min(video::kCoarsestRounding * fps, 0.25);  // in frames
  return static_cast<Index>(std::clamp(std::ceil((seconds * fps) - rounding), 1.0, 1e15));
}

VideoFacts inspect_video(std::string_view bytes, const std::string& name) {
  return image::on_behalf_of(name, [&] {
    VideoFacts facts = timing_of(video::read_timeline(bytes));
    video::Frames source(bytes, true);
    source.advance();
    facts.size = image::upright_size(source.header());
    return facts;
  });
}

Array decode_video(std::string_view bytes, const std::string& name, const Framing& framing, Index frames,
                   double fps) {
  check_request(framing, frames, fps);
  return image::on_behalf_of(name, [&] {
    const video::Timeline timeline = video::read_timeline(bytes);
    if (const Index most = timing_of(timeline).frames_at(fps); frames > most)
      throw image::Refusal(
          std::format("is too short: it has {} frames at {:g} a second, not {}", most, fps, frames));
    video::Frames source(bytes, false);
    video::Painter painter(framing);
    Array clip(DType::U8, {frames, framing.height, framing.width, 3});
    for (Index k = 0, latest = -1; k < frames; ++k) {
      const Index wanted = timeline.frame_at(static_cast<double>(k) / fps);
      const std::span levels = clip.row(k).values<std::uint8_t>();
      if (wanted == latest) {
        std::ranges::copy(clip.row(k - 1).values<std::uint8_t>(), levels.begin());
        continue;
      }
      for (; latest < wanted; ++latest) source.advance();
      painter.paint(source.frame(), source.header(), levels);
    }
    return clip;
  });
}

}  // namespace brume
