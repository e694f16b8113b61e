#include "jobs/run_folder.h"

#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "base/error.h"

namespace brume {

namespace fs = std::filesystem;

void RunFolder::claim() {
  std::error_code problem;
  fs::create_directories(path_ / "logs", problem);
  if (!problem) lock_.reset(std::fopen((path_ / ".lock").c_str(), "we"));
  if (!lock_) {
    fail<InputError>("Cannot write in {}: {}. Choose another output_dir.", path_.string(),
                     (problem ? problem : std::error_code(errno, std::generic_category())).message());
  }
  if (flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    fail<InputError>("Another process is training in {}. Stop it, or choose another run_name.",
                     path_.string());
}

std::vector<Index> RunFolder::checkpoints() const {
  std::vector<Index> found;
  std::error_code none_yet;
  for (const auto& entry : fs::directory_iterator(path_ / "checkpoints", none_yet)) {
    const std::string name = entry.path().filename();
    Index steps = 0;
    std::from_chars(name.data(), name.data() + name.size(), steps);
    if (std::to_string(steps) == name) found.push_back(steps);
  }
  std::ranges::sort(found);
  return found;
}

Path RunFolder::new_sample(const std::string& stem, const std::string& extension) const {
  Path file = path_ / "samples" / (stem + extension);
  for (Index number = 2; is_file(file); ++number)
    file.replace_filename(std::format("{}-{}{}", stem, number, extension));
  return file;
}

}  // namespace brume
