#include <pango/pangoft2.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/image.h"
#include "formats/image/encode.h"

namespace brume {
namespace {

template <class T>
using GlibOwner = std::unique_ptr<T, void (*)(void*)>;

constexpr Index kSmallestPicture = 128;  // pixels across
constexpr int kMostLines = 4;
constexpr int kLongestLabel = 1000;  // bytes; more never fit

// Nearly square, and without a gap in the last row where that is possible.
Index column_count(Index pictures) {
  const auto least = static_cast<Index>(std::ceil(std::sqrt(pictures)));
  for (Index columns = least; 2 * columns <= 3 * least; ++columns)
    if (pictures % columns == 0) return columns;
  return least;
}

// For each label, U8 [height, width]: ink from 0 to 255, wrapped and centred.
std::vector<Array> draw_labels(std::span<const std::string> labels, int width, int font_size) {
  const GlibOwner<PangoFontMap> fonts(pango_ft2_font_map_new(), g_object_unref);
  const GlibOwner<PangoContext> context(pango_font_map_create_context(fonts.get()), g_object_unref);
  const GlibOwner<PangoLayout> layout(pango_layout_new(context.get()), g_object_unref);
  const std::unique_ptr<PangoFontDescription, void (*)(PangoFontDescription*)> font(
      pango_font_description_from_string("DejaVu Sans"),  // installed with the libraries
      pango_font_description_free);
  pango_font_description_set_absolute_size(font.get(), font_size * PANGO_SCALE);
  pango_layout_set_font_description(layout.get(), font.get());
  pango_layout_set_width(layout.get(), width * PANGO_SCALE);
  pango_layout_set_wrap(layout.get(), PANGO_WRAP_WORD_CHAR);
  pango_layout_set_alignment(layout.get(), PANGO_ALIGN_CENTER);
  std::vector<Array> inks;
  for (const std::string& label : labels) {
    const GlibOwner<char> valid(g_utf8_make_valid(label.substr(0, kLongestLabel).c_str(), -1), g_free);
    pango_layout_set_text(layout.get(), valid.get(), -1);
    int height = 0;
    pango_layout_get_pixel_size(layout.get(), nullptr, &height);
    const int lines = pango_layout_get_line_count(layout.get());
    height = static_cast<int>(ceil_div(height, lines)) * std::min(lines, kMostLines);
    FT_Bitmap bitmap{
        .rows = static_cast<unsigned>(height),
        .width = static_cast<unsigned>(width),
        .pitch = width,
        .buffer = inks.emplace_back(DType::U8, Shape{height, width}).values<std::uint8_t>().data(),
        .num_grays = 256,
        .pixel_mode = FT_PIXEL_MODE_GRAY};
    pango_ft2_render_layout(&bitmap, layout.get(), 0, 0);
  }
  return inks;
}

// Sets the levels of a rectangle of `sheet` to level_at(y, x, channel).
template <class LevelAt>
void paint(const Array& sheet, Index top, Index left, ImageSize size, const LevelAt& level_at) {
  for (Index y = 0; y < size.height; ++y) {
    const std::span row = sheet.row(top + y).values<std::uint8_t>().subspan(3 * left);
    for (Index i = 0; i < 3 * size.width; ++i) row[i] = level_at(y, i / 3, i % 3);
  }
}

}  // namespace

Array labelled_grid(std::span<const Array> pictures, std::span<const std::string> labels) {
  if (pictures.empty() || pictures.size() != labels.size())
    fail("A grid cannot be made of {} pictures and {} labels.", pictures.size(), labels.size());
  std::vector<Array> levels;
  for (const Array& pixels : pictures) {
    if (pixels.shape() != pictures[0].shape()) {
      fail("The pictures of a grid differ in size: {} and {}.", to_string(pictures[0].shape()),
           to_string(pixels.shape()));
    }
    levels.push_back(image::to_levels(pixels));
  }
  const ImageSize small{levels[0].shape()[0], levels[0].shape()[1]};
  const Index zoom = ceil_div(kSmallestPicture, small.width);
  const ImageSize shown{zoom * small.height, zoom * small.width};
  const int font_size = std::max(12, static_cast<int>(shown.width / 28));
  const Index margin = font_size / 3;
  const std::vector inks = draw_labels(labels, static_cast<int>(shown.width), font_size);
  const Index text_height = std::ranges::max(inks, {}, &Array::size).shape()[0];
  const ImageSize step{shown.height + text_height + (3 * margin), shown.width + (2 * margin)};
  const Index columns = column_count(std::ssize(levels));
  const Index rows = ceil_div(std::ssize(levels), columns);
  const Array sheet(DType::U8,
                    {(rows * step.height) + (2 * margin), (columns * step.width) + (2 * margin), 3});
  std::ranges::fill(sheet.values<std::uint8_t>(), 255);
  for (Index i = 0; i < std::ssize(levels); ++i) {
    const Index top = (i / columns * step.height) + (2 * margin);
    const Index left = (i % columns * step.width) + (2 * margin);
    const std::span picture = levels[i].values<std::uint8_t>();
    paint(sheet, top, left, shown, [&](Index y, Index x, Index channel) {
      return picture[(3 * ((y / zoom * small.width) + (x / zoom))) + channel];
    });
    const std::span ink = inks[i].values<std::uint8_t>();
    paint(sheet, top + shown.height + margin, left, {inks[i].shape()[0], shown.width},
          [&](Index y, Index x, Index) { return 255 - ink[(y * shown.width) + x]; });
  }
  return to_signed_unit(sheet);
}

}  // namespace brume
