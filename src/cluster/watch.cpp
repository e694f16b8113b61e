#include "cluster/watch.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

namespace brume::cluster {
namespace {

constexpr Index kMostNamed = 8;
constexpr double kGrace = 5;  // seconds in which the others may come to the same end by themselves

}  // namespace

std::string name_hosts(const std::vector<Index>& ranks) {
  const Index more = std::ssize(ranks) - kMostNamed;
  return std::format("Host{} {:n}{}", ranks.size() == 1 ? "" : "s", std::views::take(ranks, kMostNamed),
                     more > 0 ? std::format(" and {} more", more) : "");
}

Ending host_is_lost(Index rank, const std::string& phase, const std::string& why) {
  return {1, std::format("Host {} was lost in the phase '{}': {}. See its output, and start the job again to "
                         "resume.",
                         rank, phase, why)};
}

std::string silent_for(double seconds) {
  return std::format("it has been silent for {:g} s (host_timeout_seconds)", seconds);
}

Watch::Watch(Index count, const Limits& limits, double now)
    : limits_(limits), hosts_(count), progressed_(now) {}

void Watch::beat(Index rank, Phase phase, bool waits, double now) {
  Host& host = hosts_.at(rank);
  if (phase.beats != host.phase.beats) progressed_ = now;
  host.phase = std::move(phase);
  host.waits = waits;
}

void Watch::close_gather(double now) {
  is_gathering_ = false;
  progressed_ = now;
}

void Watch::done(Index rank, const Ending& ending, double now) {
  Host& host = hosts_.at(rank);
  host.is_done = true;
  progressed_ = now;
  if (worst_.status == 0 ? ending.status == 0 : worst_.is_failure() || !ending.is_failure()) return;
  worst_ = {ending.status,
            std::format("Host {} {} in the phase '{}': {}", rank, ending.is_failure() ? "failed" : "stopped",
                        host.phase.name, ending.message)};
  failed_ = now;
}

void Watch::lose(Index rank, const std::string& why) {
  if (!loss_ && !hosts_.at(rank).is_done) loss_ = host_is_lost(rank, hosts_[rank].phase.name, why);
}

std::optional<Ending> Watch::verdict(double now) const {
  if (loss_) return loss_;
  const double grace = std::min(kGrace, limits_.silence);
  if (std::ranges::all_of(hosts_, &Host::is_done) || (worst_.is_failure() && now - failed_ > grace))
    return worst_;

  const bool all_wait =
      std::ranges::all_of(hosts_, [](const Host& host) { return host.is_done || host.waits; });
  const bool waits_in_vain = std::ranges::any_of(hosts_, &Host::is_done) && (is_gathering_ || all_wait);
  if (waits_in_vain && now - progressed_ > grace) {
    if (worst_.status != 0) return worst_;
    return Ending{
        1, std::format("Host {} has finished, but others still wait for it.{}",
                       std::ranges::find_if(hosts_, &Host::is_done) - hosts_.begin(), describe_unfinished())};
  }
  // A wait inside a plugin looks like being stuck, so one host's progress speaks for all.
  if (now - progressed_ <= limits_.stall) return std::nullopt;
  return Ending{1, std::format("No host has made progress for {:g} s (stall_timeout_seconds).{}",
                               limits_.stall, describe_unfinished())};
}

std::string Watch::describe_unfinished() const {
  std::map<std::pair<bool, std::string>, std::vector<Index>> groups;  // the stuck ones come first
  for (const auto& [rank, host] : std::views::enumerate(hosts_))
    if (!host.is_done) groups[{host.waits, host.phase.name}].push_back(rank);
  std::string text;
  for (const auto& [state, ranks] : std::views::take(groups, kMostNamed)) {
    text += std::format(" {} {} {} in the phase '{}'.", name_hosts(ranks), ranks.size() == 1 ? "is" : "are",
                        state.first ? "waiting" : "stuck", state.second);
  }
  return text;
}

}  // namespace brume::cluster
