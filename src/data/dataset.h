#pragma once

#include <optional>
#include <string>

#include "base/array.h"
#include "formats/image.h"

namespace brume {

struct Sample {
  std::string source;  // tells the user which sample this is: a file's path, say
  std::string caption;
  std::optional<ImageSize> size;  // of its picture, unless that is drawn to fit
};

// Captioned pictures in a fixed order. Every method may be called from many threads.
class Dataset {
 public:
  Dataset() = default;
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset() = default;

  [[nodiscard]] virtual Index size() const = 0;
  [[nodiscard]] virtual Sample sample(Index index) const = 0;
  [[nodiscard]] virtual Array pixels(Index index, const Framing& framing) const = 0;  // [height, width, 3]
};

}  // namespace brume
