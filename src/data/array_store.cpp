#include "data/array_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace brume {
namespace {

[[noreturn]] void cannot_cache(const Path& folder) {
  const std::string why = std::generic_category().message(errno);
  fail(
      "Cannot keep cached encodings in {}: {}. Use a writable folder on a disk with room, or turn caching "
      "off.",
      folder.string(), why);
}

}  // namespace

ArrayStore::ArrayStore(const Path& folder, TensorType row) : folder_(folder), row_(std::move(row)) {
  std::error_code reported_below;
  std::filesystem::create_directories(folder, reported_below);
  // Not O_TMPFILE, which network file systems lack.
  std::string name = folder / ".cache-XXXXXX";
  file_ = mkostemp(name.data(), O_CLOEXEC);
  if (file_ < 0) cannot_cache(folder_);
  unlink(name.c_str());
}

ArrayStore::~ArrayStore() { close(file_); }

void ArrayStore::put(Index index, const Array& row) {
  if (row.type() != row_) fail("A store of {} was given {}.", to_string(row_), to_string(row.type()));
  for (std::span<const std::byte> rest = row.bytes(); !rest.empty();) {
    const Index count =
        pwrite(file_, rest.data(), rest.size(), ((index + 1) * row_.bytes()) - std::ssize(rest));
    if (count < 0) cannot_cache(folder_);
    rest = rest.subspan(count);
  }
}

Array ArrayStore::get(Index index) const {
  Array row(row_.dtype, row_.shape);
  for (std::span<std::byte> rest = row.bytes(); !rest.empty();) {
    const Index count =
        pread(file_, rest.data(), rest.size(), ((index + 1) * row_.bytes()) - std::ssize(rest));
    if (count < 0) cannot_cache(folder_);
    if (count == 0) fail("Row {} of a store was read before it was written.", index);
    rest = rest.subspan(count);
  }
  return row;
}

}  // namespace brume
