#include <algorithm>
#include <array>

#include "formats/image.h"
#include "fuzz/targets.h"

namespace brume::fuzz {
namespace {

// Libraries lay out the pixels of the other formats.
void parse_image(std::string_view input) {
  constexpr Index kMostPixels = 1 << 18;  // runs can rightly describe a huge picture in a few bytes
  if (!std::ranges::contains(std::array{"BM", "GI", "II", "MM"}, input.substr(0, 2))) return;
  const ImageSize size = inspect_image(input, "input").size;
  if (size.height * size.width > kMostPixels) return;
  require(decode_image(input, "input", {4, 4}).shape() == Shape{4, 4, 3},
          "A picture is not of the size asked for");
}

std::vector<std::string> bmp_seeds() {
  return fixtures("images", {"565.bmp", "alpha_top_down.bmp", "colour.bmp", "display_p3.bmp", "one_bit.bmp",
                             "os2.bmp", "palette.bmp", "runs_4.bmp", "runs_8.bmp"});
}

std::vector<std::string> gif_seeds() { return fixtures("images", {"animated.gif", "transparent.gif"}); }

std::vector<std::string> tiff_seeds() {
  return fixtures("images", {"alpha_16.tif", "cmyk.tif", "fax.tif", "float.tif", "grey_alpha.tif",
                             "palette.tif", "tiled_big.tif", "turned.tif"});
}

}  // namespace

std::vector<Target> image_targets() {
  return {
      {"bmp", bmp_seeds, parse_image}, {"gif", gif_seeds, parse_image}, {"tiff", tiff_seeds, parse_image}};
}

}  // namespace brume::fuzz
