#pragma once

#include <array>
#include <string>
#include <vector>

#include "config/options.h"
#include "data/clips.h"
#include "formats/video.h"

namespace brume {

// The lengths that videos train at, in frames that are picked at `fps`.
class ClipLengths {
 public:
  ClipLengths(const ClipRule& rule, const Options& options);  // an InputError refuses unfit frame_buckets

  [[nodiscard]] double fps() const { return fps_; }
  [[nodiscard]] const std::vector<Index>& all() const { return lengths_; }  // shortest first

  // The longest that a video fills, or 1 if it is a still. An InputError, which starts with `name`, says that
  // it is too short.
  [[nodiscard]] Index of(const VideoFacts& video, const std::string& name) const;

 private:
  double fps_;
  std::vector<Index> lengths_;
};

// Counts the videos that train as less than the longest clip, and those whose end is cut off.
class ClipReport {
 public:
  explicit ClipReport(const ClipLengths& lengths) : fps_(lengths.fps()), longest_(lengths.all().back()) {}

  // Of a video that trains as `frames`. Gives what is worth saying at once, which is seldom anything.
  std::string add(const std::string& name, const VideoFacts& video, Index frames);

  [[nodiscard]] std::vector<std::string> summary() const;  // a paragraph for each kind that there is

 private:
  struct Kind {
    std::string_view heading;
    Index count = 0;
    std::vector<std::string> first;
  };

  double fps_;
  Index longest_;
  std::array<Kind, 2> kinds_{{{"Videos that train as shorter clips"}, {"Videos whose end is cut off"}}};
};

}  // namespace brume
