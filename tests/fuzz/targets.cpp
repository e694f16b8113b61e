#include "fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "support/files.h"

namespace brume::fuzz {

bool Target::accepts(std::string_view input) const try {
  parse(input);
  return true;
} catch (const InputError&) {
  return false;
}

std::vector<Target> all_targets() {
  std::vector<Target> targets = record_targets();
  targets.append_range(weight_targets());
  targets.append_range(image_targets());
  targets.append_range(video_targets());
  return targets;
}

std::vector<std::string> fixtures(const Path& folder, const std::vector<std::string>& names) {
  std::vector<std::string> contents;
  contents.reserve(names.size());
  for (const std::string& name : names) contents.push_back(read_file(testing::fixture(folder / name)));
  return contents;
}

Path file_holding(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  require(pwrite(descriptor, bytes.data(), bytes.size(), 0) == std::ssize(bytes) &&
              ftruncate(descriptor, std::ssize(bytes)) == 0,
          "The input cannot be written");
  return std::format("/proc/self/fd/{}", descriptor);
}

void require(bool condition, std::string_view fault) {
  if (!condition) fail("{}.", fault);
}

}  // namespace brume::fuzz
