#include "formats/video/format.h"

#include <algorithm>
#include <array>
#include <bit>

#include "formats/image/decoder.h"

namespace brume::video {
namespace {

// Unsigned and big-endian.
std::uint64_t number_at(std::string_view bytes, std::size_t at, std::size_t size) {
  if (at > bytes.size() || size > bytes.size() - at) image::refuse_cut_short();
  std::uint64_t value = 0;
  for (const char digit : bytes.substr(at, size)) value = (256 * value) + static_cast<std::uint8_t>(digit);
  return value;
}

// HEIC, AVIF and Canon's raw files have the boxes of MP4, and are told from it by the brands in the first.
bool has_brand_of_stills(std::string_view bytes) {
  constexpr auto kBrands =
      std::to_array<std::string_view>({"mif1", "msf1", "heic", "heix", "avif", "avis", "crx "});
  const std::string_view box = bytes.substr(0, std::min<std::size_t>(number_at(bytes, 0, 4), 256));
  for (std::size_t at = 8; at < box.size(); at += 4)
    if (std::ranges::contains(kBrands, box.substr(at, 4))) return true;
  return false;
}

// Phones append other things than boxes, so only those that hold the video count.
bool is_whole_mp4(std::string_view rest) {
  while (rest.size() >= 16) {
    const bool is_large = number_at(rest, 0, 4) == 1;
    const std::uint64_t size = is_large ? number_at(rest, 8, 8) : number_at(rest, 0, 4);
    if (size < 8) break;  // 0 reaches to the end
    if (size > rest.size())
      return !std::ranges::contains(std::array{"moov", "moof", "mdat"}, rest.substr(4, 4));
    rest.remove_prefix(size);
  }
  return true;
}

// A header, then a segment. Each has four bytes of name, and a length whose leading zeros give its own size.
bool is_whole_matroska(std::string_view rest) {
  for (const auto* name : {"\x1a\x45\xdf\xa3", "\x18\x53\x80\x67"}) {
    if (!rest.starts_with(name)) break;
    const std::size_t size =
        std::min(std::countl_zero(static_cast<std::uint8_t>(number_at(rest, 4, 1))), 7) + 1;
    const std::uint64_t unknown = (std::uint64_t{1} << (7 * size)) - 1;  // as in a live recording
    const std::uint64_t length = number_at(rest, 4, size) & unknown;
    if (length == unknown) break;
    if (4 + size + length > rest.size()) return false;
    rest.remove_prefix(4 + size + length);
  }
  return true;
}

bool is_whole_avi(std::string_view bytes) {
  const std::uint32_t length = std::byteswap(static_cast<std::uint32_t>(number_at(bytes, 4, 4)));
  return length <= bytes.size() - 8 || length == UINT32_MAX;  // the second, if it was written to a pipe
}

}  // namespace

std::optional<Format> format_of(std::string_view bytes) {
  constexpr auto kFirstBoxes = std::to_array<std::string_view>({"moov", "mdat", "wide", "free", "skip"});
  if (bytes.size() < 12) return std::nullopt;
  if (bytes.starts_with("\x1a\x45\xdf\xa3")) return Format::Matroska;
  if (bytes.starts_with("RIFF") && bytes.substr(8, 4) == "AVI ") return Format::Avi;
  if (bytes.starts_with("GIF8")) return Format::Gif;
  const std::string_view box = bytes.substr(4, 4);
  if (box == "ftyp" ? !has_brand_of_stills(bytes) : std::ranges::contains(kFirstBoxes, box))
    return Format::Mp4;
  return std::nullopt;
}

Format checked_format(std::string_view bytes) {
  const std::optional format = format_of(bytes);
  if (!format)
    throw image::Refusal(bytes.empty() ? "is empty" : "is not an MP4, MOV, WebM, MKV, AVI or GIF video");
  if (format == Format::Gif) (void)image::open_gif(bytes);  // which goes through all its frames
  if ((format == Format::Mp4 && !is_whole_mp4(bytes)) ||
      (format == Format::Matroska && !is_whole_matroska(bytes)) ||
      (format == Format::Avi && !is_whole_avi(bytes)))
    image::refuse_cut_short();
  return *format;
}

}  // namespace brume::video
