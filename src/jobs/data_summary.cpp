#include "jobs/data_summary.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/log.h"
#include "base/problems.h"
#include "data/bad_samples.h"
#include "jobs/cache_size.h"
#include "jobs/data_advice.h"
#include "jobs/evaluation_set.h"
#include "jobs/preparation.h"

namespace brume {
namespace {

using Entry = Census::Entry;

constexpr auto kArea = "data";
constexpr Index kProblemsShown = 5;

// By the rules of the run. `key` is the option that names the data.
void judge_bad_samples(const Census& census, const Source& source, const Options& options,
                       std::string_view key) {
  if (census.examined() == 0)
    fail<InputError>("There are no records in {}. Name other files with {}=.", source.describe(), key);
  if (census.bad == 0) return;
  std::string list;
  for (const std::string& problem : census.problems | std::views::take(kProblemsShown))
    list += "\n  " + problem;
  if (const Index more = std::ssize(census.problems) - kProblemsShown; more > 0)
    list += std::format("\n  and {} more", more);
  if (census.entries.empty())
    fail<InputError>(
        "None of the {} records examined can be used:{}\nMend that, or name other data with {}=.",
        census.examined(), list, key);

  const std::string found =
      std::format("{} of the {} records examined are bad", census.bad, census.examined());
  const double share = static_cast<double>(census.bad) / static_cast<double>(census.examined());
  const std::string allowance =
      std::format("max_bad_share={:g}", std::min(std::ceil(share * 30) / 20, 1.0));  // with room to spare
  if (source.stands_for == Source::StandsFor::Folder) {
    if (!options.skip_bad_samples)
      fail<InputError>("{}:{}\nRepair or remove them, or set skip_bad_samples=true.", found, list);
  } else if (BadSamples::are_too_many({std::ssize(census.entries), census.bad}, options.max_bad_share)) {
    fail<InputError>("{}, which is more than max_bad_share ({}) allows:{}\nRepair or remove them, or set {}.",
                     found, options.max_bad_share, list, allowance);
  } else if (!census.is_whole() && share > options.max_bad_share) {
    log::warn("{}. If the rest are like them, the run will stop:{}\nRepair or remove them, or set {}.", found,
              list, allowance);
    return;
  }
  log::warn("{}, and will be skipped:{}\nRepair or remove them, and run `brume check` again.", found, list);
}

class Inspection {
 public:
  Inspection(const DataToInspect& data, const Family& family, const SampleLayout& layout, Problems& problems)
      : data_(data), family_(family), layout_(layout), problems_(problems) {}

  [[nodiscard]] DataSummary summary() const {
    Source& source = data_.training;
    const Options& options = data_.options;
    DataSummary summary{.description = source.describe(),
                        .samples = source.stream ? source.stream->count() : source.size()};
    summary.likely_samples = summary.samples;
    if (options.dataset_type == Options::DatasetType::Synthetic ||
        options.dataset_type == Options::DatasetType::Shapes)
      return summary;

    const Census census = census_of(source, options, source.stream ? options.max_train_samples : std::nullopt,
                                    "train_data_dir");
    if (source.stream && census.samples > 0) summary.samples = census.samples;
    summary.likely_samples = std::max(summary.samples, census.likely_samples);
    summary.examined = census.examined();
    for (const Entry& entry : census.entries) ++summary.buckets[entry.bucket];
    summary.is_encoded = std::ranges::any_of(census.entries, &Entry::is_encoded);

    problems_.attempt(kArea, [&] {
      if (source.trains_as_stream() && data_.hosts > 1)
        warn_of_too_few(*source.stream, summary.samples, data_.hosts);
    });
    if (!census.entries.empty()) problems_.attempt(kArea, [&] { advise(census, summary); });
    if (data_.evaluation != nullptr) {
      const Census held_out = evaluation_census();
      problems_.attempt(kArea, [&] { summary.overlaps = find_overlaps(census, held_out); });
    }
    return summary;
  }

 private:
  // Of the `first` samples, or of all. It is empty if they cannot be read, or may not.
  [[nodiscard]] Census census_of(Source& source, const Options& options, std::optional<Index> first,
                                 std::string_view key) const {
    Census census;
    problems_.attempt(kArea, [&] {
      const Options plain = in_plain_order(options);
      const Preparation preparation(family_, layout_, plain);
      const Batching batching = preparation.batching(1, 1);
      if (data_.reads_streams) source.report_skipped();  // training waits until it has a log
      if (source.dataset) {
        census = take_census(*source.dataset, plain, batching, first.value_or(source.dataset->size()));
      } else if (data_.reads_streams) {
        census = take_census(source.stream, plain, batching, std::cref(preparation), first);
        judge_bad_samples(census, source, options, key);
      }
    });
    return census;
  }

  [[nodiscard]] Census evaluation_census() const {
    const Options& options = *data_.evaluation_options;
    const bool is_read_whole = data_.evaluation->may_hold_encodings();  // if its records have timesteps
    return census_of(*data_.evaluation, options,
                     is_read_whole ? std::nullopt : std::optional(options.num_eval_samples), "eval_data_dir");
  }

  void advise(const Census& census, DataSummary& summary) const {
    const Source& source = data_.training;
    const Options& options = data_.options;
    warn_of_long_captions(census, family_, layout_, options);
    warn_of_duplicates(census);
    warn_of_small_pictures(census, family_, layout_);
    warn_of_cropping(census, options);
    // On several hosts, a stream's samples are cut to whichever bucket is due.
    if (census.is_whole() && (!source.trains_as_stream() || data_.hosts == 1))
      warn_of_thin_buckets(summary.buckets, ceil_div(source.batch_size(), options.class_prompt ? 2 : 1),
                           options);
    if (options.cache_latents_text_encoder_outputs && !source.trains_as_stream())
      summary.cache_bytes = cache_bytes(census, source, family_, layout_, options);
  }

  const DataToInspect& data_;
  const Family& family_;
  const SampleLayout& layout_;
  Problems& problems_;
};

}  // namespace

DataSummary inspect_data(const DataToInspect& data, const Family& family, const SampleLayout& layout,
                         Problems& problems) {
  return Inspection(data, family, layout, problems).summary();
}

}  // namespace brume
