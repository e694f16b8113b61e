#include "formats/image/decoder.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <format>

namespace brume::image {
namespace {

using namespace std::string_view_literals;

std::unique_ptr<Decoder> open_by_signature(std::string_view bytes) {
  const auto has = [&](std::size_t at, std::string_view signature) {
    return bytes.substr(std::min(at, bytes.size())).starts_with(signature);
  };
  if (has(0, "\xff\xd8")) return open_jpeg(bytes);
  if (has(0, "\x89PNG")) return open_png(bytes);
  if (has(0, "RIFF") && has(8, "WEBP")) return open_webp(bytes);
  if (has(4, "ftyp")) return open_heif(bytes);
  if (has(0, "II*\0"sv) || has(0, "MM\0*"sv) || has(0, "II+\0"sv) || has(0, "MM\0+"sv))
    return open_tiff(bytes);
  if (has(0, "GIF8")) return open_gif(bytes);
  if (has(0, "BM")) return open_bmp(bytes);
  throw Refusal(bytes.empty() ? "is empty" : "is not a JPEG, PNG, WebP, HEIC, AVIF, TIFF, GIF or BMP image");
}

}  // namespace

void WholeImageDecoder::start(Index, Columns) { plane_ = decode(); }

void WholeImageDecoder::read_row(Index y, std::span<Pixel> row) {
  const std::uint8_t* from = plane_.first + (y * plane_.down);
  const Index step = plane_.across;
  for (Index x = 0; x < std::ssize(row); ++x) std::memcpy(&row[x], from + (x * step), sizeof(Pixel));
}

std::unique_ptr<Decoder> open(std::string_view bytes) {
  std::unique_ptr<Decoder> decoder = open_by_signature(bytes);
  const auto [height, width] = decoder->header.stored;
  if (std::min(height, width) < 1) refuse_damaged("it has no pixels");
  if (!is_within_limits(decoder->header.stored)) {
    throw Refusal(std::format("has {} x {} pixels, and the limit is {} million, or {} on a side", width,
                              height, kMostImagePixels / 1'000'000, kLongestImageSide));
  }
  return decoder;
}

void refuse_damaged(std::string_view cause) {
  if (errno == ENOMEM) throw std::bad_alloc();
  throw Refusal(
      std::format("cannot be decoded: {:.200}", cause.substr(0, cause.find_last_not_of(". \n") + 1)));
}

void refuse_cut_short() { refuse_damaged("it is cut short"); }

int exif_orientation(std::string_view exif) {
  constexpr std::string_view kPrefix = "Exif\0\0"sv;
  if (exif.empty()) return 1;
  const std::string block = std::string(exif.starts_with(kPrefix) ? "" : kPrefix).append(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // which makes up missing tags
  exif_data_load_data(data.get(), unsigned_data(block), block.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < 2) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  const bool is_long = entry->format == EXIF_FORMAT_LONG && entry->size >= 4;
  const ExifLong code = is_long ? exif_get_long(entry->data, order) : exif_get_short(entry->data, order);
  return code >= 1 && code <= 8 ? static_cast<int>(code) : 1;
}

}  // namespace brume::image
