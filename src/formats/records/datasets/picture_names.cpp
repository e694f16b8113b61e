#include "formats/records/datasets/picture_names.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/log.h"
#include "formats/text.h"

namespace brume {
namespace {

bool has_extension_among(std::string_view file, std::span<const std::string_view> extensions) {
  const std::size_t dot = file.rfind('.');
  return dot != std::string_view::npos && std::ranges::contains(extensions, folded(file.substr(dot + 1)));
}

}  // namespace

bool is_camera_raw(std::string_view file) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {"3fr", "arw", "cr2", "cr3", "crw", "dcr", "dng", "erf", "fff", "gpr", "iiq", "kdc", "mef", "mos",
       "mrw", "nef", "nrw", "orf", "pef", "raf", "raw", "rw2", "rwl", "sr2", "srf", "srw", "x3f"});
  return has_extension_among(file, kExtensions);
}

bool is_unsupported_picture(std::string_view file) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {"clip", "dds", "eps", "exr", "hdr", "ico", "j2k", "jp2", "jxr", "kra", "pbm",
       "pcx",  "pgm", "pnm", "ppm", "psb", "psd", "qoi", "svg", "tga", "xcf"});
  return is_camera_raw(file) || has_extension_among(file, kExtensions);
}

void warn_of_unsupported_pictures(std::size_t count, std::string_view first) {
  log::warn(
      "Leaving out pictures in formats that cannot be read, such as camera RAW: {} in all, starting with {}. "
      "Export them as JPEG or PNG.",
      count, first);
}

}  // namespace brume
