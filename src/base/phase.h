#pragma once

#include <cstdint>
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

}  // namespace brume
