#include "support/files.h"

#include <cstdlib>
#include <string>

#include "base/error.h"

namespace brume::testing {

TempFolder::TempFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "brume-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail("Cannot make the folder {}.", pattern);
  path_ = pattern;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path fixture(const Path& name) { return Path(BRUME_FIXTURES) / name; }

std::optional<Path> external_data(const Path& name) {
  const char* root = std::getenv("BRUME_TEST_DATA");
  if (root == nullptr || *root == '\0') return std::nullopt;
  return Path(root) / name;
}

}  // namespace brume::testing
