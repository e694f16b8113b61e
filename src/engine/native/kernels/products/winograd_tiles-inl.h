// How both of Winograd's convolutions find their way around an image.
#if defined(BRUME_WINOGRAD_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BRUME_WINOGRAD_TILES_INL_H
#undef BRUME_WINOGRAD_TILES_INL_H
#else
#define BRUME_WINOGRAD_TILES_INL_H
#endif

#include "engine/native/kernels/products/winograd.h"
#include "engine/native/kernels/products/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {

inline constexpr Index kPoints = 36;  // of a transformed tile

struct Range {
  Index first, count;

  // Calls body with consecutive pieces of at most `size`.
  template <class Body>
  void in_pieces(Index size, const Body& body) const {
    for (Index at = first; at < first + count; at += size)
      body(Range{at, std::min(size, first + count - at)});
  }
};

// Where a tile's pixels start in `images`; negative for those that lie outside.
template <Index Side>
std::array<Index, Side * Side> pixels_of(const WinogradForm& form, const Images& images, Index tile) {
  const Index across = ceil_div(form.output.width, 4);
  const Index down = ceil_div(form.output.height, 4);
  const Index top = tile / across % down * 4 - (Side == 6 ? form.pad_top : 0);
  const Index left = tile % across * 4 - (Side == 6 ? form.pad_left : 0);
  const Index first_row = tile / (across * down) * images.height;
  std::array<Index, Side * Side> offsets;
  for (Index y = top; y < top + Side; ++y) {
    for (Index x = left; x < left + Side; ++x) {
      const bool inside = y >= 0 && y < images.height && x >= 0 && x < images.width;
      offsets[(y - top) * Side + x - left] =
          inside ? ((first_row + y) * images.width + x) * images.channels : -1;
    }
  }
  return offsets;
}

}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
