#include "formats/video/timeline.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "formats/image/decoder.h"
#include "formats/video/container.h"

namespace brume::video {
namespace {

constexpr double kFinestRounding = 0.00101;  // Matroska's milliseconds outlive a copy to another container
constexpr double kUntimedFrame = 0.1;        // seconds

// In ticks of the stream's clock, as doubles so that no file makes them overflow.
struct Showing {
  double start = 0;
  double length = 0;  // 0 if it is unknown

  auto operator<=>(const Showing&) const = default;
};

Showing showing_of(const AVPacket& packet, Format format, const Showing& previous) {
  const double follows = previous.start + previous.length;
  const auto length = static_cast<double>(std::max<std::int64_t>(packet.duration, 0));
  // Browsers show a frame for a tenth of a second if it asks for a hundredth or less.
  if (format == Format::Gif) return {follows, length <= 1 ? 10 : length};
  // AVI has no times of showing, only an order of decoding.
  const std::int64_t start = format == Format::Avi || packet.pts == AV_NOPTS_VALUE ? packet.dts : packet.pts;
  return {start == AV_NOPTS_VALUE ? follows : static_cast<double>(start), length};
}

std::vector<Showing> read_showings(Container& container) {
  std::vector<Showing> showings;
  while (const AVPacket* packet = container.next()) {
    if (container.is_shown(*packet))
      showings.push_back(
          showing_of(*packet, container.format(), showings.empty() ? Showing{} : showings.back()));
  }
  if (showings.empty()) throw image::Refusal("has no frames");
  std::ranges::sort(showings);
  return showings;
}

// Steps that are all alike show that a coarse clock has rounded nothing.
double rounding_of(const std::vector<Showing>& showings, double tick) {
  const auto steps = showings | std::views::pairwise_transform(
                                    [](const Showing& a, const Showing& b) { return b.start - a.start; });
  const bool is_even = std::ranges::adjacent_find(steps, std::not_equal_to()) == steps.end();
  return std::clamp(is_even ? 0 : tick, kFinestRounding, kCoarsestRounding);
}

// The mean time from one frame to the next: as the file declares it, if that differs by rounding alone.
double period_of(const Timeline& timeline, AVRational declared_rate) {
  const auto steps = static_cast<double>(timeline.starts.size() - 1);
  const double declared =
      declared_rate.num > 0 && declared_rate.den > 0 ? 1 / av_q2d(declared_rate) : kUntimedFrame;
  const double last = timeline.starts.back();
  return std::abs(last - (steps * declared)) <= timeline.rounding ? declared : last / steps;
}

}  // namespace

Index Timeline::frame_at(double seconds) const {
  return std::ranges::upper_bound(starts, seconds + rounding) - starts.begin() - 1;
}

Timeline read_timeline(std::string_view bytes) {
  Container container(bytes);
  const std::vector showings = read_showings(container);
  const double tick = av_q2d(container.stream().time_base);
  Timeline timeline{.rounding = rounding_of(showings, tick)};
  for (const Showing& showing : showings)
    timeline.starts.push_back((showing.start - showings[0].start) * tick);
  const double period = period_of(timeline, container.stream().avg_frame_rate);
  if (!std::isnormal(period)) image::refuse_damaged("its frames have no times");
  const double last_length = showings.back().length * tick;
  const bool ends_evenly = last_length == 0 || std::abs(last_length - period) <= 2 * timeline.rounding;
  timeline.end =
      ends_evenly ? period * static_cast<double>(showings.size()) : timeline.starts.back() + last_length;
  timeline.rounding = std::min(timeline.rounding, period / 4);
  return timeline;
}

}  // namespace brume::video
