#include "formats/video.h"
#include "fuzz/targets.h"

namespace brume::fuzz {
namespace {

// FFmpeg does the parsing. The times, sizes and crops that it passes on are ours to withstand.
void parse_video(std::string_view input) {
  constexpr Index kMostPixels = 1 << 18;
  constexpr double kRate = 10;
  (void)is_video(input);
  const VideoFacts facts = inspect_video(input, "input");
  require(facts.frames > 0 && facts.seconds > 0 && facts.size.height > 0 && facts.size.width > 0,
          "A video is empty");
  if (facts.size.height * facts.size.width > kMostPixels) return;
  const Index frames = std::min<Index>(facts.frames_at(kRate), 8);
  require(decode_video(input, "input", {6, 4}, frames, kRate).shape() == Shape{frames, 6, 4, 3},
          "A clip is not of the size asked for");
}

std::vector<std::string> video_seeds() {
  return fixtures("videos", {"alpha.gif", "alpha.webm", "even/av1.mp4", "even/cropped.mov",
                             "even/edit_list.mp4", "even/h264.mkv", "even/hevc_10_bits.mov", "even/mpeg4.avi",
                             "even/no_durations.webm", "even/turned_narrow_pixels.mp4", "even/vp8.webm"});
}

}  // namespace

std::vector<Target> video_targets() { return {{"video", video_seeds, parse_video}}; }

}  // namespace brume::fuzz
