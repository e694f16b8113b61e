#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/shape.h"

namespace brume::cluster {

// What a launcher's variables say of the job.
struct Launch {
  enum class Launcher : std::uint8_t { None, Mpirun, Slurm, JobSet };

  Launcher launcher = Launcher::None;
  Index count = 1;
  Index rank = 0;
  bool has_mpi = false;
  std::string address;  // of host 0. With MPI it may be empty, and the port 0.
  int port = 0;
  std::string job;  // tells it from others, as far as the variables do
};

using Variables = std::function<std::optional<std::string>(const char* name)>;

// An InputError names variables that are malformed, missing or at odds.
[[nodiscard]] Launch find_launch(const Variables& variables);

}  // namespace brume::cluster
