#include "cluster/cluster.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <ranges>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "cluster/machine.h"
#include "cluster/peer_host.h"
#include "config/schema.h"

namespace brume {
namespace {

using cluster::Ending;
using cluster::Launch;

class LoneHost final : public Cluster {
 public:
  [[nodiscard]] Index count() const override { return 1; }
  [[nodiscard]] Index rank() const override { return 0; }
  [[nodiscard]] Index count_on_machine() const override { return 1; }
  [[nodiscard]] Index rank_on_machine() const override { return 0; }

  void put(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock(mutex_);
    store_[key] = value;
    changed_.notify_all();
  }

  std::optional<std::string> get(const std::string& key, std::optional<double> seconds) override {
    constexpr double kForEver = 1e9;
    std::unique_lock lock(mutex_);
    const std::chrono::duration<double> limit(std::min(seconds.value_or(kForEver), kForEver));
    if (!changed_.wait_for(lock, limit, [&] { return store_.contains(key); })) return std::nullopt;
    return store_.at(key);
  }

  void start_sum(DType /*dtype*/, std::span<std::byte> /*elements*/) override {}
  void finish_sums() override {}
  std::vector<std::string> gather(const std::string& mine) override { return {mine}; }
  void broadcast(std::span<std::byte> /*bytes*/) override {}

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> store_;
};

class AnotherHostsError : public Error {
 public:
  explicit AnotherHostsError(const Ending& ending) : Error(ending.message), status_(ending.status) {}
  [[nodiscard]] int exit_status() const override { return status_; }

 private:
  int status_;
};

// The first host whose value is not host 0's.
std::optional<Index> odd_host(Cluster& hosts, const std::string& mine) {
  const std::vector<std::string> all = hosts.gather(digest_of(mine).text());
  const auto odd = std::ranges::find_if(all, [&](const std::string& each) { return each != all[0]; });
  return odd == all.end() ? std::nullopt : std::optional(odd - all.begin());
}

void require_same_options(Cluster& hosts, const Options& options) {
  if (!odd_host(hosts, to_yaml(options))) return;
  for (const Declaration& option : declarations()) {
    if (option.role == Declaration::Role::Secret) continue;
    const std::string mine = option.write(options);
    if (const std::optional<Index> host = odd_host(hosts, mine)) {
      const std::vector<std::string> values = hosts.gather(mine);
      fail<InputError>("Host {} has {}={:.200}, but host 0 has {:.200}. Give every host the same options.",
                       *host, option.key, values[*host], values[0]);
    }
  }
}

void require_mpi(const Launch& launch) {
  if (launch.has_mpi) return;
  fail<InputError>(
      "The job has {} hosts, which on CPUs exchange gradients through MPI, but no MPI launcher started it. "
      "Use "
      "{}, or set skip_jax_distributed_system=true to run alone.",
      launch.count, launch.launcher == Launch::Launcher::Slurm ? "`srun --mpi=pmix` or mpirun" : "mpirun");
}

void run_with_peers(cluster::PeerHost& host, const Options& options,
                    const std::function<void(Cluster&)>& job) {
  Ending own;
  std::exception_ptr thrown;
  try {
    host.require_same("version of Brume", BRUME_VERSION);
    require_same_options(host, options);
    job(host);
  } catch (const std::exception& problem) {
    const auto* error = dynamic_cast<const Error*>(&problem);
    own = {error ? error->exit_status() : 1, problem.what()};
    thrown = std::current_exception();
  }
  const Ending ending = host.finish(own);
  if (thrown && ending.status == own.status && (!own.is_failure() || ending.message.ends_with(own.message)))
    std::rethrow_exception(thrown);
  if (own.is_failure()) log::write(log::Level::Error, own.message);
  if (ending.status != 0) throw AnotherHostsError(ending);
}

}  // namespace

void Cluster::require_same(std::string_view what, const std::string& mine) {
  if (const std::optional<Index> host = odd_host(*this, mine))
    fail<InputError>("Host {} has another {} than host 0. Give every host the same.", *host, what);
}

void run_in_cluster(const Options& options, bool sums, const std::function<void(Cluster&)>& job) {
  const Launch launch =
      options.skip_jax_distributed_system ? Launch{} : cluster::find_launch(environment_variable);
  const bool is_under_mpirun = launch.launcher == Launch::Launcher::Mpirun;
  if (launch.count == 1) {
    if (is_under_mpirun) cluster::warn_of_idle_cores(std::array{cluster::own_cores()});
    LoneHost host;
    job(host);
    return;
  }
  if (sums) require_mpi(launch);
  enter_phase("joining the other hosts");
  cluster::PeerHost host(
      launch, sums || is_under_mpirun,
      {options.join_timeout_seconds, options.host_timeout_seconds, options.stall_timeout_seconds});
  run_with_peers(host, options, job);
}

}  // namespace brume
