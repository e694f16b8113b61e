#pragma once

#include "base/digest.h"
#include "data/picture.h"

namespace brume {

struct Sample {
  std::string source;  // tells the user which sample this is: a file's path, say
  std::string caption;
  std::optional<ImageSize> size;  // of its picture, unless that is drawn to fit
  Digest content;                 // which differs if the picture or its mask does
  Index frames = 1;               // the length that it trains at
};

// Captioned pictures and clips in a fixed order. Every method may be called from many threads.
class Dataset {
 public:
  Dataset() = default;
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset() = default;

  [[nodiscard]] virtual Index size() const = 0;
  [[nodiscard]] virtual Sample sample(Index index) const = 0;
  [[nodiscard]] virtual Picture picture(Index index, const Framing& framing, Index frames) const = 0;
};

}  // namespace brume
