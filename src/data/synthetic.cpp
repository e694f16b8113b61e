#include "data/synthetic.h"

#include <format>

#include "base/random.h"

namespace brume {
namespace {

class SyntheticDataset final : public Dataset {
 public:
  SyntheticDataset(Index size, Index frames) : size_(size), frames_(frames) {}

  [[nodiscard]] Index size() const override { return size_; }

  [[nodiscard]] Sample sample(Index index) const override {
    const std::string name = std::format("synthetic/{}", index);
    return {.source = name, .caption = std::to_string(index), .content = digest_of(name), .frames = frames_};
  }

  [[nodiscard]] Picture picture(Index index, const Framing& framing, Index frames) const override {
    return {Random(0, "synthetic pixels", 0, index).uniform(shape_of_pixels(framing, frames), -1, 1)};
  }

 private:
  Index size_;
  Index frames_;
};

}  // namespace

std::unique_ptr<Dataset> synthetic_dataset(Index size, Index frames) {
  return std::make_unique<SyntheticDataset>(size, frames);
}

}  // namespace brume
