#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

// What the program is doing, for whoever asks from another thread: the other hosts, or a signal.
namespace brume {

struct Phase {
  std::string name;         // "step 12", "compiling train_step"
  std::uint64_t beats = 0;  // rises with every sign of progress
};

void enter_phase(std::string name);
void note_progress();  // within a long phase
[[nodiscard]] Phase current_phase();

// While it lives, each phase that ends adds a line with its seconds to the file.
class PhaseLog {
 public:
  explicit PhaseLog(const std::filesystem::path& file);  // an InputError if it cannot be written
  PhaseLog(const PhaseLog&) = delete;
  PhaseLog& operator=(const PhaseLog&) = delete;
  ~PhaseLog();
};

}  // namespace brume
