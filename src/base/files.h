#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/shape.h"

namespace brume {

using Path = std::filesystem::path;

[[nodiscard]] Path expand_tilde(const std::string& path);  // "~/models", as a shell reads it
[[nodiscard]] bool is_file(const Path& path);              // a regular one, or a link to one
[[nodiscard]] Index size_of_file(const Path& file);        // an InputError names a missing file

// The whole file. An InputError names it if it cannot be read or is larger than `limit` bytes.
[[nodiscard]] std::string read_file(const Path& file, Index limit = Index{1} << 30);

// Maps `count` bytes of a file from `offset`, until the last owner lets go. Writes do not reach the file.
[[nodiscard]] std::shared_ptr<std::byte> map_file(const Path& file, Index offset, Index count);

// A file that appears whole or not at all: it is written under another name until commit().
class AtomicFile {
 public:
  explicit AtomicFile(Path destination);  // makes the folders above it
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text);
  void commit();

 private:
  Path destination_;
  Path temporary_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
};

// Makes the folders above `file`. An InputError names it if it could not be written there.
void check_writable(const Path& file);

void write_file(const Path& destination, std::string_view contents);  // atomically

// Has `fill` write into an empty folder, which takes the place of `destination` once it is whole.
void write_folder(const Path& destination, const std::function<void(const Path&)>& fill);

}  // namespace brume
