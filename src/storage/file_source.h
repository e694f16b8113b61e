#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace brume {

// One kind of place that a ModelFolder's files are kept in. Every name that it is given stays_inside() it.
class FileSource {
 public:
  FileSource() = default;
  FileSource(const FileSource&) = delete;
  FileSource& operator=(const FileSource&) = delete;
  virtual ~FileSource() = default;

  [[nodiscard]] virtual bool contains(const std::string& file) const = 0;
  [[nodiscard]] virtual std::vector<std::string> list() const = 0;

  // For files that it contains.
  [[nodiscard]] virtual Path fetch(const std::string& file) const = 0;
  [[nodiscard]] virtual std::string read(const std::string& file) const { return read_file(fetch(file)); }

  // What to tell a user who needs a file that it does not contain.
  [[nodiscard]] virtual std::string advice() const {
    return "Check that the model is a complete diffusers folder.";
  }
};

// Whether `name` is a relative path that cannot lead out of the folder it is joined to.
[[nodiscard]] bool stays_inside(std::string_view name);

// The files below `folder`, relative to it, through links but not through hidden folders.
[[nodiscard]] std::vector<std::string> files_below(const Path& folder);

}  // namespace brume
