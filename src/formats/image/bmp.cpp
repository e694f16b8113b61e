// BMP, as Windows and OS/2 1.x define it.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <format>
#include <vector>

#include "formats/image/decoder.h"

namespace brume::image {
namespace {

constexpr Index kFileHeader = 14;
constexpr Index kCoreHeader = 12;  // OS/2's, with 16-bit sizes and 3-byte colours
constexpr Index kInfoHeader = 40;
constexpr Index kHeaderWithAlpha = 56;
constexpr Index kHeaderWithProfile = 124;

enum class Compression : std::uint8_t { None = 0, Runs8 = 1, Runs4 = 2, Masks = 3, MasksWithAlpha = 6 };

// Red, green, blue and alpha within a stored pixel.
using Masks = std::array<std::uint32_t, 4>;

Pixel unpack(std::uint32_t stored, const Masks& masks) {
  Pixel pixel = 0;
  for (unsigned channel = 0; channel < 4; ++channel) {
    if (masks[channel] == 0) continue;
    const int shift = std::countr_zero(masks[channel]);
    const std::uint64_t most = masks[channel] >> shift;
    const std::uint64_t level = (stored & masks[channel]) >> shift;
    pixel |= (most == 255 ? level : ((255 * level) + (most / 2)) / most) << (8 * channel);
  }
  return pixel;
}

class BmpDecoder final : public WholeImageDecoder {
 public:
  explicit BmpDecoder(std::string_view bytes) : bytes_(bytes), pixels_at_(number(10)) {
    const Index size = number(kFileHeader);
    const bool is_core = size == kCoreHeader;
    if (!is_core && (size < kInfoHeader || size > kHeaderWithProfile))
      refuse_damaged("its BMP header is unknown");
    const Index width = is_core ? number(18, 2) : static_cast<std::int32_t>(number(18));
    const Index height = is_core ? number(20, 2) : static_cast<std::int32_t>(number(22));
    header.stored = {std::abs(height), width};
    top_down_ = height < 0;
    depth_ = number(is_core ? 24 : 28, 2);
    choose_compression(is_core ? 0 : number(30));
    if (depth_ <= 8)
      read_palette(kFileHeader + size, is_core ? 3 : 4);
    else
      read_masks(size);
    header.has_alpha = masks_[3] != 0;
    if (size == kHeaderWithProfile && text(70, 4) == "DEBM")  // "embedded"
      header.colours.profile = text(kFileHeader + number(126), number(130));
  }

 protected:
  Plane decode() override {
    if (compression_ == Compression::Runs8 || compression_ == Compression::Runs4)
      read_runs();
    else
      read_rows();
    const Index stride = header.stored.width * sizeof(Pixel);
    if (top_down_) return {unsigned_data(pixels_.data()), stride};
    return {unsigned_data(&pixels_[pixels_.size() - header.stored.width]), -stride};
  }

 private:
  [[nodiscard]] std::string_view text(Index at, Index size) const {
    if (at + size > std::ssize(bytes_)) refuse_cut_short();
    return bytes_.substr(at, size);
  }

  // Little-endian and unsigned.
  [[nodiscard]] Index number(Index at, Index size = 4) const {
    const std::uint8_t* digits = unsigned_data(text(at, size));
    Index value = 0;
    for (Index i = size - 1; i >= 0; --i) value = (256 * value) + digits[i];
    return value;
  }

  // The colour of index i among those that are packed from byte `at` on, the first in the highest bits.
  [[nodiscard]] Pixel indexed(Index at, Index i) const {
    const Index bit = i * depth_;
    return palette_[(number(at + (bit / 8), 1) >> (8 - depth_ - (bit % 8))) % (1 << depth_)];
  }

  void choose_compression(Index code) {
    const bool known = (code == 0 && std::ranges::contains(std::array{1, 2, 4, 8, 16, 24, 32}, depth_)) ||
                       (code == 1 && depth_ == 8) || (code == 2 && depth_ == 4) ||
                       ((code == 3 || code == 6) && (depth_ == 16 || depth_ == 24 || depth_ == 32));
    if (!known)
      refuse_damaged(std::format("BMP compression {} with {} bits a pixel is not supported", code, depth_));
    compression_ = static_cast<Compression>(code);
  }

  void read_palette(Index at, Index entry) {
    const Index count = std::min<Index>(1 << depth_, (pixels_at_ - at) / entry);
    if (count < 1) refuse_damaged("it lacks its palette");
    for (Index i = 0; i < count; ++i) palette_[i] = unpack(number(at + (i * entry), 3), masks_);
  }

  void read_masks(Index header_size) {
    if (compression_ == Compression::None) {
      if (depth_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f};
      return;
    }
    const Index count =
        header_size >= kHeaderWithAlpha || compression_ == Compression::MasksWithAlpha ? 4 : 3;
    for (Index i = 0; i < count; ++i) masks_[i] = number(kFileHeader + kInfoHeader + (4 * i));
  }

  void read_rows() {
    const auto [height, width] = header.stored;
    const Index stride = 4 * ceil_div(width * depth_, 32);
    if (pixels_at_ + ((height - 1) * stride) + ceil_div(width * depth_, 8) > std::ssize(bytes_))
      refuse_cut_short();
    pixels_.resize(height * width);
    const Index size = depth_ / 8;
    for (Index y = 0; y < height; ++y) {
      const Index row = pixels_at_ + (y * stride);
      for (Index x = 0; x < width; ++x)
        pixels_[(y * width) + x] =
            depth_ <= 8 ? indexed(row, x) : unpack(number(row + (x * size), size), masks_);
    }
  }

  // Each command has two bytes. Pixels that none reaches have the first colour.
  void read_runs() {
    const auto [height, width] = header.stored;
    pixels_.assign(height * width, palette_[0]);
    Index x = 0;
    Index y = 0;
    const auto put = [&](Pixel pixel) {
      if (x < width) pixels_[(y * width) + x++] = pixel;
    };
    for (Index at = pixels_at_; y < height && (y + 1 < height || x < width); at += 2) {
      const Index repeats = number(at, 1);
      const Index code = number(at + 1, 1);
      if (repeats > 0) {
        for (Index i = 0; i < repeats; ++i) put(indexed(at + 1, i % (8 / depth_)));
      } else if (code == 0) {  // ends the row
        x = 0;
        ++y;
      } else if (code == 1) {  // ends the image
        return;
      } else if (code == 2) {  // moves
        at += 2;
        x += number(at, 1);
        y += number(at + 1, 1);
      } else {  // so many indices follow
        for (Index i = 0; i < code; ++i) put(indexed(at + 2, i));
        at += 2 * ceil_div(code * depth_, 16);
      }
    }
  }

  std::string_view bytes_;
  Index pixels_at_;
  Index depth_ = 0;  // bits a pixel
  Compression compression_ = Compression::None;
  bool top_down_ = false;
  Masks masks_{0xff'0000, 0xff00, 0xff};
  std::array<Pixel, 256> palette_{};
  std::vector<Pixel> pixels_;  // rows in the file's order
};

}  // namespace

std::unique_ptr<Decoder> open_bmp(std::string_view bytes) { return std::make_unique<BmpDecoder>(bytes); }

}  // namespace brume::image
