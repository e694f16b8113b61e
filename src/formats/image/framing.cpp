#include "formats/image/framing.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "base/error.h"
#include "formats/image/colour.h"
#include "formats/image/decoder.h"
#include "formats/image/kernels.h"
#include "formats/image/resample.h"

namespace brume {
namespace {

using image::check_framing;
using image::Decoder;
using image::Header;
using image::Pixel;
using image::Window;

template <class Use>
auto with_decoder(std::string_view bytes, const std::string& name, const Use& use) {
  return image::on_behalf_of(name, [&] { return use(*image::open(bytes)); });
}

bool is_transposed(const Header& header) { return header.orientation >= 5; }

ImageFacts facts_of(const Decoder& decoder) {
  return {image::upright_size(decoder.header), decoder.header.has_alpha};
}

// Along the axes of the upright image: x, then y.
std::pair<Window, Window> windows_of(ImageSize upright, const Framing& framing) {
  const double scale = std::max(static_cast<double>(framing.width) / static_cast<double>(upright.width),
                                static_cast<double>(framing.height) / static_cast<double>(upright.height));
  const auto window = [&](Index original, Index wanted) {
    const Index scaled = std::max<Index>(std::llround(static_cast<double>(original) * scale), wanted);
    return Window{scaled, std::llround(framing.crop * static_cast<double>(scaled - wanted)), wanted};
  };
  return {window(upright.width, framing.width), window(upright.height, framing.height)};
}

// The same pixels, counted from the other end.
Window mirrored(const Window& window) {
  return {window.scaled, window.scaled - window.size - window.start, window.size, !window.reversed};
}

// Works in the file's own orientation, so that it streams, and turns only the result.
image::Resampling plan_for(const Header& header, const Framing& framing) {
  auto [x, y] = windows_of(image::upright_size(header), framing);
  x.reversed = framing.flip;
  if (is_transposed(header)) std::swap(x, y);
  const int code = header.orientation;
  return {code == 2 || code == 3 || code == 7 || code == 8 ? mirrored(x) : x,
          code == 3 || code == 4 || code == 6 || code == 7 ? mirrored(y) : y, is_transposed(header)};
}

// Transparent pixels go before scaling, or their hidden colours would bleed. So do inks, which do not mix
// linearly. Other colours are left to `receive`, when there are fewer.
void resample_opaque(Decoder& decoder, const Framing& framing, std::uint8_t background,
                     const image::Receive& receive) {
  const Header& header = decoder.header;
  const image::Conversion from_inks = image::conversion_to_srgb(
      header.colours.model == image::Model::Cmyk ? header.colours : image::Colours{});
  const auto prepare = [&](std::span<Pixel> row) {
    from_inks(row);
    if (header.has_alpha) image::flatten(row, background);
  };
  image::resample(decoder, plan_for(header, framing), prepare, receive);
}

// Zeroing a batch, or faulting it in by small pages, takes longer than filling it.
Array unwritten(const TensorType& type) {
  constexpr std::size_t kHugePage = 2 << 20;
  std::size_t size = type.bytes();
  void* start = ::operator new(size);
  Array array(type, {static_cast<std::byte*>(start), [](std::byte* p) { ::operator delete(p); }});
  if (std::align(kHugePage, kHugePage, start, size) != nullptr)
    madvise(start, size - (size % kHugePage), MADV_HUGEPAGE);
  return array;
}

std::uint8_t alpha_of(Pixel pixel) { return pixel >> 24U; }

// With the weights of ITU-R BT.601.
std::uint8_t brightness_of(Pixel pixel) {
  return ((299 * (pixel & 0xffU)) + (587 * ((pixel >> 8U) & 0xffU)) + (114 * ((pixel >> 16U) & 0xffU)) +
          500) /
         1000;
}

template <auto kLevelOf>
image::Receive into_plane(const Array& plane) {
  return [levels = plane.values<std::uint8_t>()](std::span<Pixel> run, Index place) {
    std::ranges::transform(run, &levels[place], kLevelOf);
  };
}

}  // namespace

void image::check_framing(const Framing& framing) {
  if (std::min(framing.height, framing.width) < 1 || !is_within_limits({framing.height, framing.width})) {
    fail<InputError>(
        "Images cannot be resized to {} x {} pixels. Choose a resolution of 1 to {} million pixels, with at "
        "most {} on a side.",
        framing.width, framing.height, kMostImagePixels / 1'000'000, kLongestImageSide);
  }
  if (!(framing.crop >= 0) || framing.crop > 1) fail("A crop lies between 0 and 1, not at {}.", framing.crop);
}

ImageSize image::upright_size(const Header& header) {
  const auto [height, width] = header.in_square_pixels.value_or(header.stored);
  return is_transposed(header) ? ImageSize{width, height} : ImageSize{height, width};
}

ImageSize image::scaled_size(const Header& header, const Framing& framing) {
  const Resampling plan = plan_for(header, framing);
  return {plan.y.scaled, plan.x.scaled};
}

void image::draw(Decoder& decoder, const Framing& framing, std::span<std::uint8_t> levels) {
  const Colours& colours = decoder.header.colours;
  const Conversion to_srgb = conversion_to_srgb(colours.model == Model::Cmyk ? Colours{} : colours);
  resample_opaque(decoder, framing, 255, [&](std::span<Pixel> run, Index place) {
    to_srgb(run);
    pack_rgb(run, &levels[3 * place]);
  });
}

Geometry geometry_of(ImageSize original, const Framing& framing) {
  const auto [x, y] = windows_of(original, framing);
  return {original, y.start, (framing.flip ? mirrored(x) : x).start, {framing.height, framing.width}};
}

ImageFacts inspect_image(std::string_view bytes, const std::string& name) {
  return with_decoder(bytes, name, facts_of);
}

ImageFacts check_image(std::string_view bytes, const std::string& name) {
  return with_decoder(bytes, name, [](Decoder& decoder) {
    image::read_through(decoder);
    return facts_of(decoder);
  });
}

Array decode_image(std::string_view bytes, const std::string& name, const Framing& framing) {
  check_framing(framing);
  return with_decoder(bytes, name, [&](Decoder& decoder) {
    Array picture(DType::U8, {framing.height, framing.width, 3});
    image::draw(decoder, framing, picture.values<std::uint8_t>());
    return picture;
  });
}

Array decode_alpha(std::string_view bytes, const std::string& name, const Framing& framing) {
  check_framing(framing);
  return with_decoder(bytes, name, [&](Decoder& decoder) {
    Array alpha(DType::U8, {framing.height, framing.width});
    if (decoder.header.has_alpha)
      image::resample(
          decoder, plan_for(decoder.header, framing), [](std::span<Pixel>) {}, into_plane<alpha_of>(alpha));
    else
      std::ranges::fill(alpha.values<std::uint8_t>(), 255);
    return alpha;
  });
}

Array decode_mask(std::string_view bytes, const std::string& name, const Framing& framing) {
  check_framing(framing);
  return with_decoder(bytes, name, [&](Decoder& decoder) {
    Array mask(DType::U8, {framing.height, framing.width});
    resample_opaque(decoder, framing, 0, into_plane<brightness_of>(mask));
    return mask;
  });
}

Array to_signed_unit(const Array& bytes) {
  Array values = unwritten({DType::F32, bytes.shape()});
  image::scale_to_signed_unit(bytes.values<std::uint8_t>(), values.values<float>().data());
  return values;
}

}  // namespace brume
