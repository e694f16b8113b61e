#include "data/shapes.h"

#include <format>

#include "base/random.h"
#include "data/figure.h"

namespace brume {
namespace {

constexpr Index kCaptions = std::ssize(kColours) * std::ssize(kOutlines);
constexpr Index kPicturesPerCaption = 100;

const Colour& colour_at(Index index) { return kColours[index % kColours.size()]; }
const Outline& outline_at(Index index) { return kOutlines[index / kColours.size() % kOutlines.size()]; }
std::string caption_at(Index index) { return caption_of(colour_at(index), outline_at(index)); }

class ShapesDataset final : public Dataset {
 public:
  explicit ShapesDataset(Index size) : size_(size) {}

  [[nodiscard]] Index size() const override { return size_; }

  [[nodiscard]] Sample sample(Index index) const override {
    const std::string name = std::format("shapes/{}", index);
    return {.source = name, .caption = caption_at(index), .content = digest_of(name)};
  }

  // Drawn to fit, so there is nothing to crop.
  [[nodiscard]] Picture picture(Index index, const Framing& framing, Index /*frames*/) const override {
    Random random(0, "shapes", 0, index);
    const auto within = [&](double reach) {
      return static_cast<float>(reach * ((2 * random.uniform()) - 1));
    };
    Figure figure{
        .outline = &outline_at(index), .x = within(0.1), .y = within(0.1), .size = 0.7F + within(0.06)};
    if (framing.flip) figure.x = -figure.x;  // every outline is its own mirror image
    return {paint(figure, colour_at(index).rgb, framing.height, framing.width)};
  }

 private:
  Index size_;
};

}  // namespace

std::unique_ptr<Dataset> shapes_dataset(std::optional<Index> most) {
  constexpr Index kAll = kCaptions * kPicturesPerCaption;
  return std::make_unique<ShapesDataset>(std::min(kAll, most.value_or(kAll)));
}

std::vector<std::string> shape_captions() {
  std::vector<std::string> captions(kCaptions);
  for (Index i = 0; i < kCaptions; ++i) captions[i] = caption_at(i);
  return captions;
}

}  // namespace brume
