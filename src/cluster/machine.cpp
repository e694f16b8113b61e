#include "cluster/machine.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <fstream>
#include <functional>
#include <future>

#include "base/environment.h"
#include "base/log.h"

namespace brume::cluster {
namespace {

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

// A thread that asks for every core gets those of its container.
Cores allowed_cores() {
  return std::async(std::launch::async,
                    [] {
                      const auto all = std::bit_cast<cpu_set_t>(~Cores{});
                      sched_setaffinity(0, sizeof all, &all);
                      return own_cores();
                    })
      .get();
}

}  // namespace

Digest machine_identity() {
  std::string boot;  // containers on two machines may have one name
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return digest_of(host_name()).with(boot);
}

std::vector<std::string> machine_addresses() {
  std::vector addresses{host_name()};
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return addresses;
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET ||
        (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING)
      continue;
    std::array<char, INET_ADDRSTRLEN> text{};
    const in_addr address = reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr;
    addresses.emplace_back(inet_ntop(AF_INET, &address, text.data(), text.size()));
  }
  freeifaddrs(interfaces);
  return addresses;
}

Cores own_cores() {
  cpu_set_t cores{};
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::bit_cast<Cores>(cores) : ~Cores{};
}

void share_cores(std::span<const Cores> on_machine) {
  if (environment_variable("OMP_NUM_THREADS")) return;
  const Cores own = own_cores();
  const auto sharers =
      std::ranges::count_if(on_machine, [&](const Cores& other) { return (own & other).any(); });
  omp_set_num_threads(std::max(1, omp_get_max_threads() / static_cast<int>(sharers)));
}

void warn_of_idle_cores(std::span<const Cores> on_machine) {
  if (omp_get_proc_bind() != omp_proc_bind_false) return;  // OpenMP has then narrowed this thread's cores
  const std::size_t used = std::ranges::fold_left(on_machine, Cores{}, std::bit_or{}).count();
  if (const std::size_t allowed = allowed_cores().count(); used < allowed) {
    log::warn("The job is bound to {} of the {} processors of {}. To use all, give mpirun `--bind-to none`.",
              used, allowed, host_name());
  }
}

}  // namespace brume::cluster
