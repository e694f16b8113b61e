#include "cluster/launch.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <ranges>
#include <utility>
#include <vector>

#include "base/error.h"

namespace brume::cluster {
namespace {

using enum Launch::Launcher;

constexpr Index kMostHosts = 65536;
constexpr Index kLastPort = 65535;
constexpr int kJobSetPort = 8482;    // clear of libtpu's own
constexpr Index kSlurmPorts = 4096;  // the last ones, which Linux does not give to outgoing connections
constexpr std::string_view kAdvice = "Correct it, or set skip_jax_distributed_system=true to run alone.";

Index parse_number(std::string_view text, std::string_view name, Index least, Index most) {
  Index number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  if (problem != std::errc{} || end != text.end() || number < least || number > most)
    fail<InputError>("{} is '{:.80}', but must be a number from {} to {}. {}", name, text, least, most,
                     kAdvice);
  return number;
}

// "name", "name:port", "[ipv6]:port" or a bare IPv6 address.
std::pair<std::string, std::string> split_port(const std::string& text) {
  if (const std::size_t end = text.find(']'); text.starts_with('[') && end != std::string::npos)
    return {text.substr(1, end - 1), text.substr(std::min(end + 2, text.size()))};
  if (std::ranges::count(text, ':') != 1) return {text, {}};
  return {text.substr(0, text.find(':')), text.substr(text.find(':') + 1)};
}

// "rack[2-3]n[07,09],other" starts with rack2n07.
std::string first_node(std::string_view list) {
  std::string name;
  while (!list.empty() && list.front() != ',') {
    if (list.front() == '[') {
      const std::size_t end = list.find(']');
      if (end == std::string_view::npos) return {};
      name += list.substr(1, list.find_first_of(",-]") - 1);
      list.remove_prefix(end);
    } else {
      name += list.front();
    }
    list.remove_prefix(1);
  }
  return name;
}

class Reader {
 public:
  explicit Reader(const Variables& variables) : variables_(variables) {}

  [[nodiscard]] Launch launch() const {
    Launch launch = innermost();
    if (launch.count == 1) return {.launcher = launch.launcher};
    read_coordinator(launch);
    if (launch.address.empty() && launch.launcher != Mpirun) {
      fail<InputError>("The job has {} hosts, but JAX_COORDINATOR_ADDRESS does not name the first. {}",
                       launch.count, kAdvice);
    }
    return launch;
  }

 private:
  [[nodiscard]] std::string text(const char* name) const { return variables_(name).value_or(""); }
  [[nodiscard]] bool has(const char* name) const { return !text(name).empty(); }
  [[nodiscard]] const char* either(const char* name, const char* other) const {
    return !has(name) && has(other) ? other : name;
  }

  [[nodiscard]] std::string needed(const char* name, const char* because) const {
    if (!has(name)) fail<InputError>("{} is set, but {} is not. {}", because, name, kAdvice);
    return text(name);
  }

  [[nodiscard]] Index count(const char* name) const { return parse_number(text(name), name, 1, kMostHosts); }

  [[nodiscard]] Index index(const char* name, Index count, const char* counted_by) const {
    if (count == 1 && !has(name)) return 0;
    const Index number = parse_number(needed(name, counted_by), name, 0, kMostHosts);
    if (number >= count) {
      fail<InputError>("{} is {}, but counts from 0 and must be below the {} of {}. {}", name, number, count,
                       counted_by, kAdvice);
    }
    return number;
  }

  [[nodiscard]] Launch counted(Launch::Launcher launcher, const char* size, const char* rank) const {
    return {.launcher = launcher, .count = count(size), .rank = index(rank, count(size), size)};
  }

  // mpirun may run inside Slurm's step, and either inside a pod.
  [[nodiscard]] Launch innermost() const {
    if (has("OMPI_COMM_WORLD_SIZE")) return mpirun();
    return has("SLURM_STEP_NUM_TASKS") ? slurm() : job_set();
  }

  [[nodiscard]] Launch mpirun() const {
    Launch launch = counted(Mpirun, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK");
    launch.has_mpi = true;
    return launch;
  }

  // sbatch sets SLURM_NTASKS and SLURM_PROCID too, but only srun those of a step.
  [[nodiscard]] Launch slurm() const {
    constexpr const char* kTasks = "SLURM_STEP_NUM_TASKS";
    Launch launch = counted(Slurm, kTasks, "SLURM_PROCID");
    if (launch.count == 1) return launch;
    const auto id = [&](const char* name) {
      return parse_number(needed(name, kTasks), name, 0, std::numeric_limits<std::uint32_t>::max());
    };
    const Index job = id("SLURM_JOB_ID");
    const Index step = id("SLURM_STEP_ID");
    const std::string nodes = needed("SLURM_STEP_NODELIST", kTasks);
    launch.address = text("SLURM_STEP_NUM_NODES") == "1" ? "127.0.0.1" : first_node(nodes);
    if (launch.address.empty())
      fail<InputError>("SLURM_STEP_NODELIST is '{:.80}', which is no list of nodes. {}", nodes, kAdvice);
    launch.port = static_cast<int>(kLastPort - ((job + (step * 257)) % kSlurmPorts));
    launch.job = std::format("{}.{}.{}", job, step, text("SLURM_RESTART_COUNT"));
    launch.has_mpi = has("PMIX_NAMESPACE");
    return launch;
  }

  [[nodiscard]] Launch job_set() const {
    std::optional<Launch> launch = tpu_slices();
    const char* size = either("NNODES", "JAX_PROCESS_COUNT");
    if (has(size)) {
      const Launch nodes =
          has("NNODES") ? counted(JobSet, size, either("NODE_RANK", "JOB_COMPLETION_INDEX")) : cpu_jobs();
      if (launch && (launch->count != nodes.count || launch->rank != nodes.rank)) {
        fail<InputError>("By {} this is host {} of {}, but by TPU_WORKER_HOSTNAMES host {} of {}. {}", size,
                         nodes.rank, nodes.count, launch->rank, launch->count, kAdvice);
      }
      if (!launch) launch = nodes;
    }
    if (!launch) {
      if (const char* name = coordinator_variable(); has(name)) std::ignore = needed("NNODES", name);
      return {};
    }
    launch->port = kJobSetPort;
    launch->job = text("JOBSET_NAME") + launch->address;
    return *launch;
  }

  [[nodiscard]] Launch cpu_jobs() const {
    constexpr const char* kAll = "JAX_PROCESS_COUNT";
    constexpr const char* kEach = "PROCESSES_IN_JOB";
    const Index each = count(either(kEach, kAll));
    if (count(kAll) % each != 0) fail<InputError>("{} does not divide {}. {}", kEach, kAll, kAdvice);
    const Index first = each * index("JOB_INDEX", count(kAll) / each, kAll);
    return {.launcher = JobSet,
            .count = count(kAll),
            .rank = first + index("JOB_COMPLETION_INDEX", each, either(kEach, kAll))};
  }

  [[nodiscard]] std::optional<Launch> tpu_slices() const {
    constexpr const char* kSlices = "MEGASCALE_NUM_SLICES";
    const Index slices = has(kSlices) ? count(kSlices) : 1;
    // Where a machine runs several processes, they are listed with their ports.
    const char* list = has("TPU_PROCESS_ADDRESSES") ? "TPU_PROCESS_ADDRESSES" : "TPU_WORKER_HOSTNAMES";
    if (!has(list) && slices == 1) return std::nullopt;
    const auto workers =
        needed(list, kSlices) | std::views::split(',') | std::ranges::to<std::vector<std::string>>();
    if (std::ranges::contains(workers, ""))
      fail<InputError>("{} is '{:.80}', which has an empty name. {}", list, text(list), kAdvice);
    const Index each = std::ssize(workers);
    const Index worker = each == 1 ? 0 : index(either("TPU_WORKER_ID", "JOB_COMPLETION_INDEX"), each, list);
    const Index slice = slices == 1 ? 0 : index("MEGASCALE_SLICE_ID", slices, kSlices);
    const std::string first = slices == 1 ? workers[0] : needed("MEGASCALE_COORDINATOR_ADDRESS", kSlices);
    return Launch{.launcher = JobSet,
                  .count = slices * each,
                  .rank = (slice * each) + worker,
                  .address = split_port(first).first};  // its port is libtpu's
  }

  [[nodiscard]] const char* coordinator_variable() const {
    return either("JAX_COORDINATOR_IP", "JAX_COORDINATOR_ADDRESS");
  }

  // These hold under every launcher.
  void read_coordinator(Launch& launch) const {
    constexpr const char* kPort = "JAX_COORDINATOR_PORT";
    const char* name = coordinator_variable();
    const auto [address, port] = split_port(text(name));
    if (!address.empty()) launch.address = address;
    if (!port.empty())
      launch.port = static_cast<int>(parse_number(port, std::format("The port in {}", name), 1, kLastPort));
    if (!has(kPort)) return;
    const Index stated = parse_number(text(kPort), kPort, 1, kLastPort);
    if (!port.empty() && stated != launch.port)
      fail<InputError>("{} has the port {}, but {} is {}. {}", name, port, kPort, stated, kAdvice);
    launch.port = static_cast<int>(stated);
  }

  const Variables& variables_;
};

}  // namespace

Launch find_launch(const Variables& variables) { return Reader(variables).launch(); }

}  // namespace brume::cluster
