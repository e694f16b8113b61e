#pragma once

#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/error.h"
#include "formats/image.h"

// What the decoders of all image formats share. Other layers include formats/image.h.
namespace brume::image {

// From the lowest byte: red, green, blue and alpha, or cyan, magenta, yellow and black ink.
using Pixel = std::uint32_t;

enum class Model : std::uint8_t { Rgb, Grey, Cmyk };  // grey is decoded to three equal channels

// What the samples mean. A profile comes first, and sRGB is the default.
struct Colours {
  Model model = Model::Rgb;
  std::string profile;  // ICC
  int primaries = 0;    // these two are codes of ITU-T H.273
  int transfer = 0;

  auto operator<=>(const Colours&) const = default;
};

struct Header {
  ImageSize stored;
  int orientation = 1;  // EXIF's, from 1 to 8
  bool has_alpha = false;
  Colours colours;
  Index most_shrink = 1;                      // a power of two
  std::optional<ImageSize> in_square_pixels;  // where that is not its stored size
};

struct Columns {
  Index first = 0;
  Index end = 0;
};

// Reads the header when it is made, and the pixels once. The file's bytes must outlive it.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // From here on, the image is smaller by `shrink`, rounded up. Other columns than `wanted` may be left out.
  virtual void start(Index shrink, Columns wanted) = 0;

  // Goes from the top down, and may skip rows. Once the last has been read, all damage has been found.
  virtual void read_row(Index y, std::span<Pixel> row) = 0;

  Header header;
};

// For libraries that decode all rows at once.
class WholeImageDecoder : public Decoder {
 public:
  void start(Index shrink, Columns wanted) final;
  void read_row(Index y, std::span<Pixel> row) final;

 protected:
  // Pixels that the decoder keeps. Steps are in bytes.
  struct Plane {
    const std::uint8_t* first = nullptr;
    Index down = 0;
    Index across = sizeof(Pixel);
  };
  virtual Plane decode() = 0;

 private:
  Plane plane_{};
};

[[nodiscard]] std::unique_ptr<Decoder> open_bmp(std::string_view bytes);
[[nodiscard]] std::unique_ptr<Decoder> open_gif(std::string_view bytes);
[[nodiscard]] std::unique_ptr<Decoder> open_heif(std::string_view bytes);
[[nodiscard]] std::unique_ptr<Decoder> open_jpeg(std::string_view bytes);
[[nodiscard]] std::unique_ptr<Decoder> open_png(std::string_view bytes);
[[nodiscard]] std::unique_ptr<Decoder> open_tiff(std::string_view bytes);
[[nodiscard]] std::unique_ptr<Decoder> open_webp(std::string_view bytes);

[[nodiscard]] bool is_animated_gif(std::string_view bytes);

// Chooses by content, and refuses sizes past the limits.
[[nodiscard]] std::unique_ptr<Decoder> open(std::string_view bytes);

// The file is at fault. The text continues a sentence that starts with its name.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Turns the Refusal that `action` may throw into an InputError.
template <class Action>
auto on_behalf_of(const std::string& name, const Action& action) {
  try {
    errno = 0;
    return action();
  } catch (const Refusal& refusal) {
    fail<InputError>("{} {}.", name, refusal.what());
  }
}

// Throws a Refusal, or std::bad_alloc if an allocation has failed within on_behalf_of(): libraries do not
// always tell the two apart.
[[noreturn]] void refuse_damaged(std::string_view cause);
[[noreturn]] void refuse_cut_short();

// The orientation in an EXIF block, which may lack its "Exif" prefix; 1 if there is no valid one.
[[nodiscard]] int exif_orientation(std::string_view exif);

[[nodiscard]] inline const std::uint8_t* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}

[[nodiscard]] inline std::uint8_t* unsigned_data(Pixel* pixels) {
  return reinterpret_cast<std::uint8_t*>(pixels);
}

[[nodiscard]] inline std::string_view as_text(const void* data, std::size_t size) {
  return {static_cast<const char*>(data), size};
}

}  // namespace brume::image
