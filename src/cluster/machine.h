#pragma once

#include <bitset>
#include <span>
#include <string>
#include <vector>

#include "base/digest.h"

// The machine that a host runs on, and may share with others.
namespace brume::cluster {

using Cores = std::bitset<1024>;

[[nodiscard]] Digest machine_identity();
[[nodiscard]] std::vector<std::string> machine_addresses();  // its name first, and none that is loopback

[[nodiscard]] Cores own_cores();  // that this process is bound to

// Divides OpenMP's threads between the hosts whose cores overlap, unless OMP_NUM_THREADS is set.
void share_cores(std::span<const Cores> on_machine);

// mpirun binds each of up to two processes to a single core, unless it is told otherwise.
void warn_of_idle_cores(std::span<const Cores> on_machine);

}  // namespace brume::cluster
