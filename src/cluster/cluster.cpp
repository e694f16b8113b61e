#include "cluster/cluster.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <ranges>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/version.h"
#include "base/web_address.h"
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

// Of the first host whose value is not host 0's.
struct Difference {
  Index host;
  std::string its;
  std::string first;
};

std::optional<Difference> compare(Cluster& hosts, const std::string& mine) {
  const std::vector<std::string> digests = hosts.gather(digest_of(mine).text());
  const auto odd = std::ranges::find_if(digests, [&](const std::string& each) { return each != digests[0]; });
  if (odd == digests.end()) return std::nullopt;
  const Index host = odd - digests.begin();
  const std::vector<std::string> shown = hosts.gather(std::format("{:.200}", mine));
  return Difference{host, shown[host], shown[0]};
}

void require_same_options(Cluster& hosts, const Options& options) {
  if (!compare(hosts, to_yaml(options))) return;
  for (const Declaration& option : declarations()) {
    if (option.role == Declaration::Role::Secret) continue;
    if (const std::optional<Difference> odd = compare(hosts, option.write(options))) {
      fail<InputError>("Host {} has {}={}, but host 0 has {}. Give every host the same options.", odd->host,
                       option.key, without_credentials(odd->its), without_credentials(odd->first));
    }
  }
}

void require_mpi(const Launch& launch) {
  if (launch.has_mpi) return;
  fail<InputError>(
      "The job has {} hosts, which on CPUs exchange gradients through MPI, but no MPI launcher started it. "
      "Use {}, or set skip_jax_distributed_system=true to run alone.",
      launch.count, launch.launcher == Launch::Launcher::Slurm ? "`srun --mpi=pmix` or mpirun" : "mpirun");
}

void run_with_peers(cluster::PeerHost& host, const Options& options,
                    const std::function<void(Cluster&)>& job) {
  Ending own;
  std::exception_ptr thrown;
  try {
    host.require_same("version of Brume", brume_version());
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
  if (const std::optional<Difference> odd = compare(*this, mine)) {
    fail<InputError>("Host {} has another {} ({}) than host 0 ({}). Give every host the same.", odd->host,
                     what, odd->its, odd->first);
  }
}

void run_in_cluster(const Options& options, bool sums, const std::function<void(Cluster&)>& job) {
  const auto phases =
      options.timing_metrics_file ? std::make_unique<PhaseLog>(*options.timing_metrics_file) : nullptr;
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
