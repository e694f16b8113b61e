#pragma once

#include "monitor/history.h"

// What Linux says of this process and its machine. Sizes are bytes.
namespace brume {

[[nodiscard]] double time_now();           // seconds since 1970
[[nodiscard]] double thread_seconds();     // for which this thread has had a core
[[nodiscard]] double core_wait_seconds();  // for which it has waited for one, or 0 if that is unknown

struct ProcessMemory {
  Index resident = 0;
  Index own = 0;  // of that, what is no file's, and so cannot be dropped
};
[[nodiscard]] ProcessMemory process_memory();
[[nodiscard]] Index machine_memory_left();
[[nodiscard]] Index memory_kills();

[[nodiscard]] Attempt::Identity own_identity();
[[nodiscard]] bool shares_kernel(
    const Attempt::Identity& process);  // with this one: same machine, no restart
[[nodiscard]] std::optional<bool> is_alive(
    const Attempt::Identity& process);  // if that can be seen from here

}  // namespace brume
