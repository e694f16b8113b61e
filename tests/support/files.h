#pragma once

#include <optional>

#include "base/files.h"

namespace brume::testing {

// An empty folder that is removed with the object.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] Path operator/(const Path& name) const { return path_ / name; }

 private:
  Path path_;
};

// tests/fixtures/NAME.
[[nodiscard]] Path fixture(const Path& name);

// Other people's files, below $BRUME_TEST_DATA. Tests skip when it is not set.
[[nodiscard]] std::optional<Path> external_data(const Path& name);

}  // namespace brume::testing
