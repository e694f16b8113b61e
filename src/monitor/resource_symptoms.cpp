// Time and memory that go to waste. Only each host's latest process counts, since its options may have
// changed.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "engine/memory.h"
#include "monitor/statistics.h"
#include "monitor/symptoms.h"

namespace brume {
namespace {

constexpr Index kFewestSteps = 16;
constexpr double kWastefulShare = 0.25;

using Steps = std::span<const HostStep>;

// Without the first, which fills queues and touches memory for the first time.
Steps settled_steps(const History& history, Index host) {
  const Steps steps = history.hosts[host].back().steps;
  return std::ssize(steps) > kFewestSteps ? steps.subspan(1) : Steps();
}

double share_of(Steps steps, double HostStep::* part) {
  return std::min(1.0, sum_of(steps, part) / std::max(sum_of(steps, &HostStep::seconds), 1e-9));
}

std::string data_remedy(const Options& options) {
  std::string remedy =
      std::format("Give the reading more threads, if there are cores for them: transform_images_num_proc={}.",
                  2 * options.transform_images_num_proc);
  if (!options.cache_latents_text_encoder_outputs && !options.train_text_encoder)
    remedy += " cache_latents_text_encoder_outputs=true decodes each picture only once.";
  if (options.dataset_type == Options::DatasetType::Hf)
    remedy += " dataset_type=tf copies a stream once, and caches its encodings.";
  return remedy +
         " Or shrink large pictures, move the files nearer, or make records with `brume preprocess`.";
}

std::optional<Finding> input_bottleneck(const History& history) {
  constexpr double kLongStalls = 10;  // seconds in all
  const auto hosts = std::views::iota(Index{0}, std::ssize(history.hosts));
  const Index host = std::ranges::max(
      hosts, {}, [&](Index one) { return share_of(settled_steps(history, one), &HostStep::data_wait); });
  const Steps steps = settled_steps(history, host);
  const double share = share_of(steps, &HostStep::data_wait);
  const auto waits = std::ranges::count_if(
      steps, [](const HostStep& step) { return step.data_wait > kWastefulShare * step.seconds; });
  if (share < kWastefulShare ||
      (waits < std::ssize(steps) / 5 && sum_of(steps, &HostStep::data_wait) < kLongStalls))
    return std::nullopt;
  return Finding{
      "input_bottleneck", "Training waits for its data",
      std::format(
          "{} spent {:.0f}% of its time waiting for samples: {:.3g} s of a step's {:.3g} s, on average.",
          hosts.size() > 1 ? std::format("Host {}", host) : "The run", 100 * share,
          mean_of(steps, &HostStep::data_wait), mean_of(steps, &HostStep::seconds)),
      data_remedy(history.options)};
}

std::optional<Finding> recompilation(const History& history) {
  constexpr Index kFewest = 4;
  const std::vector<HostStep>& all = history.hosts[0].back().steps;
  const Steps steps = Steps(all).subspan(all.empty() ? 0 : 1);
  const std::vector<HostStep> compiling(std::from_range, std::views::filter(all, [&](const HostStep& step) {
                                          return step.compiling > 0 && &step != all.data();
                                        }));
  if (std::ssize(compiling) < kFewest) return std::nullopt;
  // Of a long record only some steps are here, but all that compiled.
  const double lost = sum_of(compiling, &HostStep::compiling);
  const double useful =
      median_of(steps, [](const HostStep& step) { return std::max(step.seconds - step.compiling, 0.0); }) *
      static_cast<double>(steps.back().step - all.front().step);
  if (lost < kWastefulShare * (lost + useful)) return std::nullopt;
  return Finding{
      "recompilation", "Training keeps stopping to compile",
      std::format("{} steps had a new shape of batch, the last being step {}. Compiling them took {:.3g} s, "
                  "which is {:.0f}% of the time since the first step.",
                  compiling.size(), compiling.back().step, lost, 100 * lost / (lost + useful)),
      std::format("Each shape is compiled once. For fewer shapes, set aspect_buckets=false{}.{}",
                  history.options.num_frames.value_or(1) > 1 ? ", or name one or two frame_buckets" : "",
                  history.options.compile_cache
                      ? ""
                      : " With compile_cache=true, XLA's programs are kept for the next start."),
      compiling.front().step};
}

// All hosts' steps take equally long, so the slow one is that which does not have to wait.
std::optional<Finding> slow_host(const History& history) {
  std::vector<double> waits;
  for (Index host = 0; host < std::ssize(history.hosts); ++host) {
    if (settled_steps(history, host).empty()) return std::nullopt;
    waits.push_back(median_of(settled_steps(history, host), &HostStep::host_wait));
  }
  const Index slowest = std::ranges::min_element(waits) - waits.begin();
  const double seconds = median_of(settled_steps(history, slowest), &HostStep::seconds);
  const double usual = median_of(waits);
  if (usual - waits[slowest] <= kWastefulShare * seconds) return std::nullopt;
  const std::string& machine = history.hosts[slowest].back().identity.machine;
  return Finding{"slow_host", std::format("Host {} holds the others back", slowest),
                 std::format("In a typical step of {:.3g} s, the others wait for {:.3g} s, while host {} on "
                             "{} waits for {:.3g} s.",
                             seconds, usual, slowest, machine, waits[slowest]),
                 std::format("Look on {} for other programs, fewer cores or a slower disk, and run `brume "
                             "devices` there. The same command resumes on other machines.",
                             machine)};
}

// Any shared machine takes a core away now and then, so the typical step must lose much, and not only in
// proportion. Of several hosts, a crowded one is a slow_host.
std::optional<Finding> busy_machine(const History& history) {
  constexpr Index kFewest = 4;
  constexpr double kLongWait = 0.5;  // seconds in a step
  const Attempt& attempt = history.hosts[0].back();
  if (history.hosts.size() > 1 || std::ssize(attempt.steps) < kFewest) return std::nullopt;
  std::vector<Point> waits = history.series("perf/core_wait_seconds");
  std::erase_if(waits, [&](const Point& wait) { return wait.step < attempt.steps.front().step; });
  const double wait = median_of(waits, &Point::value);
  const double seconds = median_of(attempt.steps, &HostStep::seconds);
  if (wait < std::max(kLongWait, kWastefulShare * seconds)) return std::nullopt;
  return Finding{
      "busy_machine", "Training waits for a free core",
      std::format("In a typical step of {:.3g} s, its main thread could have run for {:.3g} s more, "
                  "but {} had no core for it.",
                  seconds, wait, attempt.identity.machine),
      "Stop other busy programs, or set the environment variable OMP_NUM_THREADS to the number of "
      "cores that are free, and at least 1. Threads that share cores spin for each other, so fewer "
      "can be many times as fast."};
}

// Buffers and caches fill early or in jumps, and checkpoints borrow memory for a while. A leak raises the
// floor of every stretch.
std::optional<Finding> growing_memory(std::span<const Point> bytes, const std::string& holder, double limit,
                                      Index total_steps) {
  constexpr Index kStretches = 5;
  constexpr double kLeastGrowth = 1e8;
  const Index length = std::ssize(bytes) / (kStretches + 1);
  if (length < 5) return std::nullopt;
  std::vector<Point> floors;
  for (const auto stretch : bytes.last(length * kStretches) | std::views::chunk(length))
    floors.push_back(std::ranges::min(stretch, {}, &Point::value));
  const auto [first, last] = std::pair(floors.front(), floors.back());
  const double growth = last.value - first.value;
  const auto is_slack = [&](const Point& a, const Point& b) {
    return b.value - a.value < growth / (3 * (kStretches - 1));
  };
  if (!(growth > std::max(kLeastGrowth, first.value / 20)) ||
      std::ranges::adjacent_find(floors, is_slack) != floors.end())
    return std::nullopt;
  const double each = growth / static_cast<double>(last.step - first.step);
  const double full_at = static_cast<double>(last.step) + ((limit - last.value) / each);
  const auto size = [](double value) {
    return describe_bytes(static_cast<Index>(std::clamp(value, 0.0, 1e18)));
  };
  return Finding{
      "memory_growth", std::format("The memory of {} keeps growing", holder),
      std::format("It rose steadily from {} at step {} to {} at step {}.{}", size(first.value), first.step,
                  size(last.value), last.step,
                  limit > 0 && full_at < static_cast<double>(total_steps)
                      ? std::format(" At that rate it runs out near step {:.0f}.", full_at)
                      : ""),
      "Stopping with Ctrl-C and running the same command frees it, and loses nothing. enable_profiler=true "
      "shows what holds memory, and `brume diagnose --bundle` packs what a bug report needs.",
      first.step};
}

std::optional<Finding> growing_memory(const History& history) {
  std::vector<Point> bytes;
  for (const auto& [host, attempts] : std::views::enumerate(history.hosts)) {
    const Attempt& attempt = attempts.back();
    bytes.clear();
    for (const HostStep& step : attempt.steps)
      bytes.emplace_back(step.step, static_cast<double>(step.memory));
    const std::string holder = history.hosts.size() > 1 ? std::format("host {}", host) : "the process";
    if (auto finding =
            growing_memory(bytes, holder, static_cast<double>(attempt.memory_limit), history.total_steps))
      return finding;
  }
  bytes = history.series("memory/device_gb");
  for (Point& point : bytes) point.value *= 1e9;
  return growing_memory(bytes, "the devices", 0, history.total_steps);
}

}  // namespace

void examine_resources(const History& history, std::vector<Finding>& findings) {
  if (history.hosts.empty()) return;
  for (const std::optional<Finding>& finding :
       {growing_memory(history), slow_host(history), busy_machine(history), input_bottleneck(history),
        recompilation(history)})
    if (finding) findings.push_back(*finding);
}

}  // namespace brume
