#pragma once

#include "base/files.h"

namespace brume {

// Of a tensor in any kind of file. The first bounds the nesting too.
inline constexpr std::size_t kLongestName = 1024;
inline constexpr std::size_t kMostAxes = 16;

// A whole file's bytes, of which only the pages that are touched are read.
class FileView {
 public:
  explicit FileView(const Path& file);  // an InputError names one that cannot be read

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  std::shared_ptr<void> mapping_;
  std::string_view bytes_;
};

// Throws an InputError: "FILE is damaged: WHY."
[[noreturn]] void damaged_file(const Path& file, std::string_view why);

}  // namespace brume
