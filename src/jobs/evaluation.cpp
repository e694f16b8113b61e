#include "jobs/evaluation.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "base/log.h"
#include "base/random.h"
#include "jobs/evaluation_set.h"
#include "jobs/training_programs.h"

namespace brume {
namespace {

constexpr Index kMostWaiting = 64;

std::optional<Index> own_timestep(const Item& item) {
  const auto found = item.features->integers.find(kTimestepsFeature);
  if (found == item.features->integers.end() || found->second.empty()) return std::nullopt;
  return found->second.front();
}

Digest key_of(Index sample) { return digest_of(std::to_string(sample)); }

}  // namespace

Evaluation::Evaluation(Engine& engine, const Family& family, const Objective& objective,
                       const Options& options, Index rows)
    : family_(&family),
      objective_(&objective),
      options_(for_evaluation(options)),
      rows_(rows),
      layout_(family, options_),
      source_(options_, [this] { return layout_.clips(); }),
      predict_(engine, "evaluate",
               [model = predictor(family, options.train_text_encoder)](const NamedTensors& in) {
                 return NamedTensors{{"prediction", model(in).at("prediction")}};
               }) {
  if (!source_.may_hold_encodings())
    for (const Index timestep : options.timesteps_list) check_timestep(timestep);
}

void Evaluation::check_timestep(Index timestep) const {
  const Array nothing(DType::F32, {1, 1});
  std::ignore = objective_->mix(nothing, nothing, std::array{static_cast<double>(timestep)});
}

void Evaluation::prepare(SampleEncoder& encoder) {
  source_.report_skipped();
  samples_.emplace(source_.storage, scratch_.emplace().path());
  Preparation preparation(*family_, layout_, options_);
  Batching batching = preparation.batching(1, 1);
  batching.one_epoch = true;
  const std::unique_ptr<Feed> feed = source_.feed(options_, batching);
  // A folder's pictures have been checked. A stream's are tried here, where the feed can skip the bad ones.
  feed->start(0, {}, [this](Item& item) {
    if (source_.stream && item.decode) std::ignore = item.decode(item.framing, item.frames);
  });
  std::optional<EncodingCache> cache;
  std::vector<Item> pictures;  // those of a stream hold their files' bytes, so only some may wait
  const auto encode_pictures = [&] {
    if (!pictures.empty() && !cache && !options_.train_text_encoder)
      preparation.cache = &cache.emplace(
          options_.cache_latents_text_encoder_outputs ? source_.cache : *samples_, *family_, options_);
    encode(std::exchange(pictures, {}), encoder, preparation);
  };
  // A prepared set is sorted by timestep, so it is read to its end.
  for (Index open = 0; open < options_.num_eval_samples;) {
    std::optional<Step> step = feed->next();
    if (!step) break;
    Item& item = step->items.front();
    if (item.is_padding()) continue;
    const std::optional<Index> timestep = item.features ? own_timestep(item) : std::nullopt;
    if (!timestep) ++open;
    if (item.features) {
      preparation(item);
      keep(item, timestep);
    } else {
      pictures.push_back(item);
      if (source_.stream && std::ssize(pictures) == kMostWaiting) encode_pictures();
    }
  }
  encode_pictures();
  if (kept_.empty())
    fail<InputError>("eval_data_dir is {}, which has no samples that can be used.",
                     options_.train_data_dir->string());
  plan();
}

void Evaluation::encode(std::vector<Item> pictures, SampleEncoder& encoder, const Preparation& preparation) {
  const EncodingCache* cache = preparation.cache;
  if (cache != nullptr && !pictures.empty()) encoder.fill(*cache, pictures, preparation);
  for (Item& item : pictures) {
    preparation(item);
    cache != nullptr ? encoder.mend(*cache, item, preparation) : encoder.encode({&item, 1});
    keep(std::move(item), std::nullopt);
  }
}

void Evaluation::keep(Item item, std::optional<Index> timestep) {
  for (const auto* name : {"pixels", "deviation"}) item.tensors.erase(name);
  samples_->store(key_of(std::ssize(kept_)), item.tensors);
  kept_.emplace_back(item.bucket(), timestep);
  pictures_.add(item.source, item.tensors.at("mean"));
}

// Samples without a timestep of their own fill one bucket after another, starting over when they run out.
void Evaluation::plan() {
  const Index most = options_.eval_max_number_of_samples_in_bucket;
  std::map<Index, Index> counts;
  const auto add = [&](Index sample, Index timestep) {
    if (counts[timestep]++ < most) trials_[kept_[sample].bucket].emplace_back(sample, timestep);
  };
  std::vector<Index> open;
  for (const auto& [sample, kept] : std::views::enumerate(kept_))
    kept.timestep ? add(sample, *kept.timestep) : open.push_back(sample);
  for (Index next = 0; const Index timestep : options_.timesteps_list)
    for (Index i = 0; i < std::min(most, std::ssize(open)); ++i)
      add(open[next++ % std::ssize(open)], timestep);

  for (const Index timestep : std::views::keys(counts)) check_timestep(timestep);
  log::info("Evaluating {} samples at the timesteps {:n}, every {} steps", kept_.size(),
            std::views::keys(counts), options_.eval_every.value());
}

std::vector<double> Evaluation::losses(Extent bucket, std::span<const Trial> trials) {
  std::vector<Item> items;
  std::vector<Array> noise;
  std::vector<double> timesteps;
  for (Index row = 0; row < rows_; ++row) {
    const auto [sample, timestep] = trials[row % trials.size()];  // a short batch is padded with repeats
    std::optional<Arrays> tensors = samples_->find(key_of(sample));
    if (!tensors)
      fail("The evaluation samples in {} were removed. Run the same command again.", samples_->folder());
    items.push_back({.tensors = *std::move(tensors)});
    noise.push_back(
        Random(options_.seed, "evaluation noise", timestep, sample).normal(layout_.latents(bucket)));
    timesteps.push_back(static_cast<double>(timestep));
  }
  const Array latents = gather(items, {{"mean", noise[0].type()}}).at("mean");
  const NoisedBatch batch = objective_->mix(latents, stack(noise), timesteps);
  Arrays inputs = gather(items, layout_.conditioning(bucket));
  inputs.insert({{"noisy_latents", batch.noisy_latents}, {"timesteps", batch.timesteps}});
  const Array prediction = predict_(inputs).at("prediction");

  std::vector<double> losses(trials.size());
  for (const auto& [row, loss] : std::views::enumerate(losses)) {
    for (const auto [given, wanted] :
         std::views::zip(prediction.row(row).values<float>(), batch.target.row(row).values<float>()))
      loss += (given - wanted) * (given - wanted);
    loss *= batch.loss_weights.values<float>()[row] / static_cast<double>(noise[0].size());
  }
  return losses;
}

Scalars Evaluation::run() {
  std::map<Index, std::vector<double>> by_timestep;
  for (const auto& [bucket, all] : trials_) {
    for (const std::span<const Trial> trials : std::span(all) | std::views::chunk(rows_))
      for (const std::vector<double> found = losses(bucket, trials);
           const auto& [trial, loss] : std::views::zip(trials, found))
        by_timestep[trial.timestep].push_back(loss);
  }
  Scalars scalars;
  for (const auto& [timestep, found] : by_timestep) {
    const double mean = std::ranges::fold_left(found, 0.0, std::plus{}) / static_cast<double>(found.size());
    scalars[std::format("{}/{}", kEvaluationLoss, timestep)] = mean;
    scalars[kEvaluationLoss] += mean / static_cast<double>(by_timestep.size());
  }
  return scalars;
}

}  // namespace brume
