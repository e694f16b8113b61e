#include "jobs/mistyped_run.h"

#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/shell_word.h"
#include "jobs/trained_weights.h"

namespace brume {
namespace {

// Apart from case: one character too many, too few or wrong, or two swapped. Names that are short, or differ
// in a number, are as likely to be those of a series.
bool is_slip_for(std::string_view typed, std::string_view name) {
  constexpr std::size_t kShortest = 4;
  std::string ours = lower_case(typed);
  std::string theirs = lower_case(name);
  if (ours == theirs) return true;
  if (std::max(ours.size(), theirs.size()) < kShortest) return false;
  for (int end = 0; end < 2; ++end) {  // leaves what lies between the common ends
    const auto [in_ours, in_theirs] = std::ranges::mismatch(ours, theirs);
    ours.erase(ours.begin(), in_ours);
    theirs.erase(theirs.begin(), in_theirs);
    std::ranges::reverse(ours);
    std::ranges::reverse(theirs);
  }
  if ((ours + theirs).find_first_not_of("0123456789") == std::string::npos) return false;
  return std::max(ours.size(), theirs.size()) == 1 ||
         (ours.size() == 2 && theirs == std::string{ours[1], ours[0]});
}

std::set<std::string> names_beside(const RunFolder& run) {
  const Path parent = run.path().parent_path();
  std::set<std::string> names;
  if (run.is_in_bucket()) {  // whose listing goes to every depth, so the first letter narrows it
    const std::string initial = run.path().filename().string().substr(0, 1);
    for (const FileInfo& file : run.storage().glob(parent / (initial + "*/config.yml")))
      names.insert(Path(file.address).parent_path().filename());
  } else {
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(parent, absent))
      names.insert(entry.path().filename());
  }
  return names;
}

bool has_trained_this_model(const RunFolder& run, const Options& options) {
  if (run.maxdiffusions_checkpoint()) return true;  // which does not say what it began from
  const std::optional<Path> weights = TrainedWeights::newest_in(run);
  const std::optional<Provenance> made = weights ? Provenance::read(*weights, run.storage()) : std::nullopt;
  return made && (made->kept("pretrained_model_name_or_path", options) ||
                  made->options.base_model == options.pretrained_model_name_or_path);
}

std::optional<std::string> run_that_was_meant(const RunFolder& run, const Options& options) try {
  if (!run.storage().list(run.path()).empty()) return std::nullopt;
  for (const std::string& name : names_beside(run)) {
    if (!is_slip_for(run.path().filename().string(), name)) continue;
    const RunFolder other(run.path().parent_path() / name, run.storage());
    if (has_trained_this_model(other, options)) return name;
  }
  return std::nullopt;
} catch (const InputError&) {
  return std::nullopt;  // other runs may be damaged, or not this user's to read
}

}  // namespace

void refuse_mistyped_run(const RunFolder& run, const Options& options) {
  if (const std::optional<std::string> meant = run_that_was_meant(run, options))
    fail<InputError>(
        "There is no run {}. Did you mean {}, which has trained weights? To sample the pretrained model, "
        "give a name that is unlike any run's, such as run_name=pretrained.",
        run.path().string(), shell_word(*meant));
}

}  // namespace brume
