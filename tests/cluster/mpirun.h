#pragma once

#include <format>
#include <string>

namespace brume::testing {

// The start of a shell command. Its ranks talk only through shared memory and loopback, and cannot hang.
inline std::string mpirun(int ranks) {
  return std::format(
      "'{}' --allow-run-as-root --host localhost:{} -n {} --bind-to none --timeout 200 --prtemca if_include "
      "lo "
      "--mca pml ob1 --mca btl self,sm --mca osc sm --mca coll basic,libnbc,self --mca mpi_yield_when_idle "
      "1 ",
      BRUME_MPIRUN, ranks, ranks);
}

}  // namespace brume::testing
