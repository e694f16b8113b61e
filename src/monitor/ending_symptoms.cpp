// How a run came to stop before its end.
#include <algorithm>
#include <csignal>
#include <cstring>
#include <ranges>

#include "engine/memory.h"
#include "monitor/symptoms.h"
#include "monitor/utc_time.h"
#include "monitor/vitals.h"

namespace brume {
namespace {

std::string way_on(const History& history) {
  if (history.newest_checkpoint == 0) return "It has no checkpoint, so the same command starts again.";
  return std::format("The same command continues from step {}.", history.newest_checkpoint);
}

std::string last_sign(const History& history, Index host) {
  const Attempt& attempt = history.hosts[host].back();
  const std::string time = utc_time(static_cast<Index>(std::clamp(attempt.last_heard, 0.0, 1e11)));
  return std::format(
      "{} on {} was last heard from at {}, in the phase '{}', holding {} of the {} that it may use.",
      history.hosts.size() > 1 ? std::format("Host {}", host) : "The process", attempt.identity.machine, time,
      attempt.phase, describe_bytes(attempt.memory), describe_bytes(attempt.memory_limit));
}

bool was_crowded(const Attempt& attempt) {
  return attempt.memory > attempt.memory_limit / 100 * 85 ||
         attempt.machine_memory_left < attempt.memory_limit / 30;
}

// The kernel counts its kills, but not by process, and only its own machine can be asked.
std::optional<Finding> death_for_memory(const History& history, Index host) {
  const Attempt& attempt = history.hosts[host].back();
  if (attempt.ending || attempt.memory_limit == 0) return std::nullopt;
  const bool can_ask = shares_kernel(attempt.identity);
  const Index kills = can_ask ? memory_kills() - attempt.memory_kills : 0;
  if (can_ask ? kills <= 0 : !was_crowded(attempt)) return std::nullopt;
  const double lower = static_cast<double>(std::max(attempt.memory, attempt.memory_limit / 2)) * 0.7e-9;
  return Finding{
      "out_of_memory",
      std::format("The out-of-memory killer {}ended the run",
                  can_ask && was_crowded(attempt) ? "" : "probably "),
      std::format("{} The machine had {} left{}.", last_sign(history, host),
                  describe_bytes(attempt.machine_memory_left),
                  can_ask ? std::format(", and its kernel has since killed {} for lack of memory",
                                        kills == 1 ? "a process" : std::format("{} processes", kills))
                          : ""),
      std::format("Give the job more memory, or close other programs. On a CPU, memory_limit_gb={:.2g} makes "
                  "training plan with less; transform_images_num_proc=1 lightens the reading of data. {}",
                  lower, way_on(history)),
      history.steps_done};
}

Finding silent_death(const History& history) {
  const auto hosts = std::views::iota(Index{0}, std::ssize(history.hosts));
  const Index host = std::ranges::min(hosts, {}, [&](Index one) {
    return std::pair(history.hosts[one].back().ending.has_value(), history.hosts[one].back().last_heard);
  });
  std::string evidence = last_sign(history, host);
  if (!history.last_error.empty()) {
    evidence = "The hosts' logs end with: " + history.last_error;
  } else if (shares_kernel(history.hosts[host].back().identity)) {
    evidence += " Its kernel has killed nothing for lack of memory since.";
  } else {
    evidence += " That is not this machine, or it has restarted since.";
  }
  return {
      "preemption", "The run was killed without warning, as by pre-emption or a scheduler", evidence,
      std::format(
          "{} To lose less next time, {}, and have the scheduler send SIGTERM some minutes before SIGKILL.",
          way_on(history),
          history.options.checkpoint_every ? "set a low checkpoint_every" : "set checkpoint_minutes=10"),
      history.steps_done};
}

std::optional<Finding> told_ending(const History& history, const Attempt::Ending& ending) {
  const int signal = ending.status - 128;
  if (ending.status == 0 || ending.status == DivergedError("").exit_status() || signal == SIGINT)
    return std::nullopt;
  if (signal <= 0)
    return Finding{"error", "The run ended with an error", ending.message,
                   "Mend what it names. " + way_on(history), history.steps_done};
  const char* name = sigabbrev_np(signal);
  const std::string got = std::format("It got SIG{} after {} of {} steps", name != nullptr ? name : "?",
                                      history.steps_done, history.total_steps);
  const std::string& phase = history.hosts[0].back().phase;
  if (history.state == History::State::Failed)
    return Finding{"crash", "Brume crashed", std::format("{}, in or after the phase '{}'.", got, phase),
                   way_on(history) + " Please report it, with the file that `brume diagnose --bundle` packs.",
                   history.steps_done};
  return Finding{"preemption", "The run was told to stop, as by pre-emption or a time limit",
                 ending.message.empty() ? std::format("{}, in the phase '{}'.", got, phase)
                                        : got + ", and saved before it ended.",
                 way_on(history), history.steps_done};
}

}  // namespace

void examine_ending(const History& history, std::vector<Finding>& findings) {
  if (history.hosts.empty()) return;
  if (history.state != History::State::Running && history.state != History::State::Finished) {
    for (Index host = 0; host < std::ssize(history.hosts); ++host) {
      if (const std::optional<Finding> death = death_for_memory(history, host)) {
        findings.push_back(*death);
        return;
      }
    }
  }
  if (history.state == History::State::Vanished) findings.push_back(silent_death(history));
  if (const std::optional<Finding> finding =
          history.ending ? told_ending(history, *history.ending) : std::nullopt)
    findings.push_back(*finding);
}

}  // namespace brume
