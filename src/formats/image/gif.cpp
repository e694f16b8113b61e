// GIF, through giflib. The first frame is read.
#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "formats/image/decoder.h"

namespace brume::image {
namespace {

// Goes through a file from one frame to the next.
class Frames {
 public:
  explicit Frames(std::string_view bytes) : unread_(bytes) {
    int error = 0;
    gif_.reset(DGifOpen(this, take, &error));
    if (!gif_) refuse(error);
  }
  Frames(const Frames&) = delete;
  Frames& operator=(const Frames&) = delete;
  ~Frames() = default;

  // As in browsers, whatever is neither a frame nor an extension ends the file.
  bool next() {
    transparent_ = NO_TRANSPARENT_COLOR;
    GifRecordType type{};
    while (DGifGetRecordType(gif_.get(), &type) == GIF_OK && type != TERMINATE_RECORD_TYPE) {
      if (type == IMAGE_DESC_RECORD_TYPE) {
        check(DGifGetImageHeader(gif_.get()));
        return true;
      }
      read_extension();
    }
    return false;
  }

  void first() {
    if (!next()) refuse(D_GIF_ERR_NO_IMAG_DSCR);
  }

  void skip_pixels() {
    for (GifByteType* block = nullptr; check(DGifGetCodeNext(gif_.get(), &block)), block != nullptr;) {
    }
  }

  void read_line(std::span<GifPixelType> line) {
    check(DGifGetLine(gif_.get(), line.data(), static_cast<int>(line.size())));
  }

  [[nodiscard]] ImageSize screen() const { return {gif_->SHeight, gif_->SWidth}; }
  [[nodiscard]] const GifImageDesc& frame() const { return gif_->Image; }
  [[nodiscard]] bool has_transparency() const { return transparent_ != NO_TRANSPARENT_COLOR; }

  [[nodiscard]] std::array<Pixel, 256> palette() const {
    const ColorMapObject* map = frame().ColorMap != nullptr ? frame().ColorMap : gif_->SColorMap;
    if (map == nullptr) refuse_damaged("it lacks its palette");
    std::array<Pixel, 256> colours{};
    colours.fill(0xff00'0000);
    for (int i = 0; i < map->ColorCount; ++i)
      colours[i] |= map->Colors[i].Red | (map->Colors[i].Green << 8U) | (map->Colors[i].Blue << 16U);
    if (has_transparency()) colours[transparent_] = 0;
    return colours;
  }

 private:
  static int take(GifFileType* gif, GifByteType* into, int size) {
    auto& self = *static_cast<Frames*>(gif->UserData);
    const std::size_t copied = self.unread_.copy(reinterpret_cast<char*>(into), size);
    self.unread_.remove_prefix(copied);
    self.ended_ = std::cmp_less(copied, size);
    return static_cast<int>(copied);
  }

  [[noreturn]] void refuse(int error) const {
    if (ended_) refuse_cut_short();
    const char* cause = GifErrorString(error);
    refuse_damaged(cause != nullptr ? cause : "it is damaged");
  }

  void check(int status) const {
    if (status != GIF_OK) refuse(gif_->Error);
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;  // its size, then its contents
    check(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control{};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
      transparent_ = control.TransparentColor;
    while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
  }

  std::string_view unread_;
  bool ended_ = false;
  int transparent_ = NO_TRANSPARENT_COLOR;
  std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif_{
      nullptr, [](GifFileType* gif) { DGifCloseFile(gif, nullptr); }};
};

struct Pass {
  Index first = 0;
  Index step = 1;
};

std::vector<Pass> passes_of(const GifImageDesc& frame) {
  if (frame.Interlace) return {{0, 8}, {4, 8}, {2, 4}, {1, 2}};
  return {{0, 1}};
}

class GifDecoder final : public WholeImageDecoder {
 public:
  explicit GifDecoder(std::string_view bytes) : bytes_(bytes) {
    Frames frames(bytes);
    frames.first();
    const GifImageDesc& first = frames.frame();
    // Browsers widen a screen that is too small for its first frame.
    header.stored = {std::max<Index>(frames.screen().height, first.Top + first.Height),
                     std::max<Index>(frames.screen().width, first.Left + first.Width)};
    header.has_alpha = header.stored != ImageSize{first.Height, first.Width};
    for (bool more = true; more; more = frames.next()) {
      header.has_alpha |= frames.has_transparency();
      frames.skip_pixels();
    }
  }

 protected:
  Plane decode() override {
    Frames frames(bytes_);
    frames.first();
    const GifImageDesc& frame = frames.frame();
    const std::array palette = frames.palette();
    const auto [height, width] = header.stored;
    canvas_.resize(height * width);
    std::vector<GifPixelType> line(frame.Width);
    if (line.empty()) refuse_damaged("it has no pixels");
    for (const auto [first, step] : passes_of(frame)) {
      for (Index y = first; y < frame.Height; y += step) {
        frames.read_line(line);
        std::ranges::transform(line, &canvas_[((frame.Top + y) * width) + frame.Left],
                               [&](GifPixelType index) { return palette[index]; });
      }
    }
    return {unsigned_data(canvas_.data()), width * Index{sizeof(Pixel)}};
  }

 private:
  std::string_view bytes_;
  std::vector<Pixel> canvas_;
};

}  // namespace

bool is_animated_gif(std::string_view bytes) try {
  Frames frames(bytes);
  frames.first();
  frames.skip_pixels();
  return frames.next();
} catch (const Refusal&) {
  return false;
}

std::unique_ptr<Decoder> open_gif(std::string_view bytes) { return std::make_unique<GifDecoder>(bytes); }

}  // namespace brume::image
