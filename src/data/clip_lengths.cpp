#include "data/clip_lengths.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace brume {
namespace {

constexpr Index kMostNamed = 10;

std::string duration(double seconds) { return std::format("{:.{}f} s", seconds, seconds < 1 ? 2 : 1); }

std::string comparison(const std::string& name, const VideoFacts& video, Index frames, double fps) {
  return std::format("{} has {} frames at {:.4g} fps ({}); {} frames at {:.4g} fps need {}", name,
                     video.frames, video.rate(), duration(video.seconds), frames, fps,
                     duration(static_cast<double>(frames) / fps));
}

bool is_power_of_ten(Index number) {
  return number == 1 || (number % 10 == 0 && is_power_of_ten(number / 10));
}

}  // namespace

ClipLengths::ClipLengths(const ClipRule& rule, const Options& options) : fps_(options.fps) {
  std::set<Index> lengths{rule.longest};
  for (const Index length : options.frame_buckets) {
    const Index below = length - ((length - 1) % rule.unit);
    if (below != length)
      fail<InputError>(
          "frame_buckets has {}, but this model's clips are one frame longer than a multiple of {}. The "
          "nearest are {} and {}.",
          length, rule.unit, below, below + rule.unit);
    lengths.insert(length);
  }
  for (Index span = 4; options.frame_buckets.empty() && span < rule.longest;
       span += std::min<Index>(span, 16))
    lengths.insert(1 + round_up(span, rule.unit));
  lengths_.assign(lengths.begin(), lengths.upper_bound(rule.longest));
}

Index ClipLengths::of(const VideoFacts& video, const std::string& name) const {
  if (video.frames == 1) return 1;
  const auto too_long = std::ranges::upper_bound(lengths_, video.frames_at(fps_));
  if (too_long != lengths_.begin()) return *std::prev(too_long);
  fail<InputError>(
      "{}, and no clip is shorter. With frame_buckets that include 1, it would train as a still.",
      comparison(name, video, lengths_.front(), fps_));
}

std::string ClipReport::add(const std::string& name, const VideoFacts& video, Index frames) {
  const bool is_short = frames < longest_;
  if (video.frames == 1 || (!is_short && video.frames_at(fps_) <= frames)) return {};
  Kind& kind = kinds_[is_short ? 0 : 1];
  std::string line = std::format("{}, so {}.", comparison(name, video, longest_, fps_),
                                 is_short ? std::format("it trains as {}", frames) : "the rest is cut off");
  if (std::ranges::contains(kind.first, line)) return {};
  if (++kind.count <= kMostNamed) {
    kind.first.push_back(line);
    return kind.count < kMostNamed ? line : line + " More such videos are only counted.";
  }
  return is_power_of_ten(kind.count) ? std::format("{}: {} so far.", kind.heading, kind.count) : "";
}

std::vector<std::string> ClipReport::summary() const {
  std::vector<std::string> paragraphs;
  for (const Kind& kind : kinds_) {
    if (kind.count == 0) continue;
    std::string& text = paragraphs.emplace_back(std::format("{}, {} in all:", kind.heading, kind.count));
    for (const std::string& line : kind.first) text += "\n  " + line;
    if (kind.count > kMostNamed) text += std::format("\n  and {} more.", kind.count - kMostNamed);
  }
  return paragraphs;
}

}  // namespace brume
