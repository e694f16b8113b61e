#include "formats/image/encode.h"

#include <png.h>
#include <webp/encode.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "base/error.h"
#include "formats/image/decoder.h"

// This needs <cstdio>.
#include <jpeglib.h>

namespace brume::image {
namespace {

constexpr int kQuality = 95;

// Collects libjpeg's output in a string that grows.
struct JpegOutput : jpeg_destination_mgr {
  std::string bytes;

  JpegOutput()
      : jpeg_destination_mgr{.init_destination = [](j_compress_ptr jpeg) { grow(jpeg); },
                             .empty_output_buffer = grow,
                             .term_destination =
                                 [](j_compress_ptr jpeg) {
                                   of(jpeg).bytes.resize(of(jpeg).bytes.size() - jpeg->dest->free_in_buffer);
                                 }} {}

  static JpegOutput& of(j_compress_ptr jpeg) { return *static_cast<JpegOutput*>(jpeg->client_data); }

  static boolean grow(j_compress_ptr jpeg) {
    std::string& bytes = of(jpeg).bytes;
    const std::size_t full = bytes.size();
    bytes.resize((2 * full) + 4096);
    jpeg->dest->next_output_byte = reinterpret_cast<JOCTET*>(&bytes[full]);
    jpeg->dest->free_in_buffer = bytes.size() - full;
    return TRUE;
  }
};

}  // namespace

Array to_levels(const Array& pixels) {
  const Shape& shape = pixels.shape();
  if (shape.size() != 3 || shape[2] != 3 || pixels.size() == 0)
    fail("A picture has the shape [height, width, 3], not {}.", to_string(shape));
  const Array values = pixels.to(DType::F32);
  Array levels(DType::U8, shape);
  std::ranges::transform(values.values<float>(), levels.values<std::uint8_t>().begin(), [](float value) {
    return std::isnan(value) ? 0 : std::lround((std::clamp(value, -1.0F, 1.0F) + 1) * 127.5F);
  });
  return levels;
}

std::string encode_jpeg(const Array& levels) {
  JpegOutput output;
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors), .client_data = &output};
  errors.error_exit = [](j_common_ptr failed) {
    std::array<char, JMSG_LENGTH_MAX> cause{};
    failed->err->format_message(failed, cause.data());
    fail("Cannot encode a JPEG image: {}.", cause.data());
  };
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> release(&jpeg, jpeg_destroy_compress);
  jpeg_create_compress(&jpeg);
  jpeg.dest = &output;
  jpeg.image_height = levels.shape()[0];
  jpeg.image_width = levels.shape()[1];
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, kQuality, TRUE);
  jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;  // chroma at full size
  jpeg_start_compress(&jpeg, TRUE);
  while (jpeg.next_scanline < jpeg.image_height) {
    JSAMPROW row = levels.row(jpeg.next_scanline).values<std::uint8_t>().data();
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  return std::move(output.bytes);
}

std::string encode_png(const Array& levels) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(levels.shape()[1]),
                .height = static_cast<png_uint_32>(levels.shape()[0]),
                .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, levels.bytes().data(), 0, nullptr) == 0)
    fail("Cannot encode a PNG image: {}.", &png.message[0]);
  bytes.resize(size);
  return bytes;
}

std::string encode_webp(const Array& levels) {
  const int height = static_cast<int>(levels.shape()[0]);
  const int width = static_cast<int>(levels.shape()[1]);
  if (std::max(height, width) > WEBP_MAX_DIMENSION)
    fail("Cannot encode {} x {} pixels as WebP, which has at most {} on a side.", width, height,
         WEBP_MAX_DIMENSION);
  std::uint8_t* bytes = nullptr;
  const std::size_t size =
      WebPEncodeRGB(levels.values<std::uint8_t>().data(), width, height, 3 * width, kQuality, &bytes);
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, WebPFree);
  if (size == 0) fail("Cannot encode a WebP image.");
  return std::string(as_text(bytes, size));
}

}  // namespace brume::image
