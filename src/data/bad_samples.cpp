#include "data/bad_samples.h"

#include <algorithm>

#include "base/log.h"
#include "storage/storage.h"

namespace brume {
namespace {

constexpr Index kAlwaysAllowed = 3;  // so that one near the start is not a large share

}  // namespace

std::string problem_of(const std::function<void()>& work) try {
  work();
  return {};
} catch (const AccessError&) {
  throw;
} catch (const InputError& problem) {
  return problem.what();
}

bool BadSamples::are_too_many(const Count& count, double most_share) {
  return static_cast<double>(count.bad - kAlwaysAllowed) >
         most_share * static_cast<double>(count.good + count.bad);
}

void BadSamples::add(Index epoch, const std::string& problem, Index samples) {
  if (epoch > tally.epoch) {
    if (tally.in_epoch.good == 0 && !last_.empty())
      fail<InputError>("None of the samples can be used. {}", last_);
    tally = {epoch, {}, tally.in_run};
  }
  for (Count* count : {&tally.in_epoch, &tally.in_run})
    (problem.empty() ? count->good : count->bad) += samples;
  if (problem.empty()) return;
  last_ = problem;
  if (reported_.insert(digest_of(problem)).second) log::warn("Skipping a bad sample. {}", problem);

  // By epochs alone, each shuffle would be a new chance of an unlucky start. By the run alone, a small
  // dataset would be stopped long after its faults were known.
  if (!are_too_many(tally.in_epoch, most_share_) || !are_too_many(tally.in_run, most_share_)) return;
  const auto [good, bad] = tally.in_run;
  if (good == 0)
    fail<InputError>("None of the first {} samples can be used, which is past max_bad_share. {}", bad,
                     problem);
  fail<InputError>(
      "{} of the {} samples read so far are bad, which is more than max_bad_share ({}) allows. Repair them, "
      "or raise it. The last: {}",
      bad, good + bad, most_share_, problem);
}

void BadSamples::recount(const std::string& problem) {
  for (Count* count : {&tally.in_epoch, &tally.in_run}) count->good -= std::min<Index>(count->good, 1);
  add(tally.epoch, problem);
}

}  // namespace brume
