#include "formats/containers/file_view.h"

#include <glib.h>

#include "base/error.h"

namespace brume {

FileView::FileView(const Path& file) {
  if (size_of_file(file) == 0) return;
  g_autoptr(GError) problem = nullptr;
  GMappedFile* mapped = g_mapped_file_new(file.c_str(), FALSE, &problem);
  if (!mapped) fail<InputError>("Cannot read {}: {}.", file.string(), problem->message);
  mapping_.reset(mapped, g_mapped_file_unref);
  bytes_ = {g_mapped_file_get_contents(mapped), g_mapped_file_get_length(mapped)};
}

void damaged_file(const Path& file, std::string_view why) {
  fail<InputError>("{} is damaged: {}. Copy or download it again.", file.string(), why);
}

}  // namespace brume
