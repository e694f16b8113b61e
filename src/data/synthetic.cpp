#include "data/synthetic.h"

#include <format>

#include "base/random.h"

namespace brume {
namespace {

class SyntheticDataset final : public Dataset {
 public:
  [[nodiscard]] Index size() const override { return 1024; }

  [[nodiscard]] Sample sample(Index index) const override {
    return {.source = std::format("synthetic/{}", index), .caption = std::to_string(index)};
  }

  [[nodiscard]] Array pixels(Index index, const Framing& framing) const override {
    return Random(0, "synthetic pixels", 0, index).uniform({framing.height, framing.width, 3}, -1, 1);
  }
};

}  // namespace

std::unique_ptr<Dataset> synthetic_dataset() { return std::make_unique<SyntheticDataset>(); }

}  // namespace brume
