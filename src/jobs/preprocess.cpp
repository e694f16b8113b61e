#include <algorithm>
#include <array>

#include "base/log.h"
#include "config/schema.h"
#include "data/source.h"
#include "jobs/evaluation_set.h"
#include "jobs/hardware.h"
#include "jobs/held_out.h"
#include "jobs/jobs.h"
#include "jobs/pass_log.h"
#include "jobs/provenance.h"
#include "jobs/sample_encoder.h"
#include "jobs/shard_writer.h"

namespace brume {
namespace {

using enum Options::DatasetType;

// One file may serve for both commands, so it may name the records that are yet to be written.
Options for_preprocessing(Options options) {
  if (!options.tfrecords_dir) fail<InputError>("There is nowhere to write the records. Set tfrecords_dir.");
  const Path output = *std::exchange(options.tfrecords_dir, std::nullopt) / "";
  std::erase_if(options.grain_train_files,
                [&](const std::string& pattern) { return pattern.starts_with(output.string()); });
  if (options.dataset_name && options.train_data_dir &&
      (*options.train_data_dir / "" == output || *options.train_data_dir / "" == output / "train" / ""))
    options.train_data_dir.reset();
  if (options.split_eval && options.train_data_dir && place_of(*options.train_data_dir) == place_of(output))
    fail<InputError>("split_eval would write among the files that it reads. Choose another tfrecords_dir.");
  if (!options.record_format && options.dataset_type == Grain)
    options.record_format = Options::RecordFormat::ArrayRecord;
  if (options.dataset_type == TfRecord || options.dataset_type == Grain || options.dataset_type == Tf)
    options.dataset_type = Auto;
  if (options.dataset_type == Auto && options.dataset_name && !options.train_data_dir)
    options.dataset_type = Hf;
  // These are for training to apply.
  options.enable_data_shuffling = options.train_text_encoder = false;
  options.caption_dropout = 0;
  options.class_prompt.reset();
  options.cache_latents_text_encoder_outputs = false;
  return options;
}

Digest digest_of_data(const Source& source) {
  Digest digest;
  if (source.stream) {
    for (const FileInfo& file : source.stream->files().files)
      digest = digest.with(std::format("{} {} {}", file.address, file.size, file.version));
  }
  for (Index i = 0; source.dataset && i < source.dataset->size(); ++i) {
    const Sample sample = source.dataset->sample(i);
    digest = digest.with(sample.content).with(sample.caption);
  }
  return digest;
}

Digest digest_of_options(const Options& options) {
  Digest digest = digest_of(std::format("{} {} {} {}", options.seed, options.max_caption_tokens.value_or(0),
                                        options.height.value_or(0), options.width.value_or(0)));
  for (const Declaration& option : declarations()) {
    const bool is_of_data = std::ranges::contains(
        std::array{"Data", "Pictures and captions", "Video", "Synthetic data"}, option.section);
    if (is_of_data && option.role == Declaration::Role::Training) digest = digest.with(option.write(options));
  }
  return digest;
}

// Turns pictures into records.
class RecordMaker {
 public:
  explicit RecordMaker(const Options& options)
      : options_(options),
        engine_(make_engine(options)),
        family_(open_family(open_pretrained(options), options, Purpose::Sampling)),
        layout_(*family_, options),
        preparation_(*family_, layout_, options),
        encoder_(*engine_, *family_, layout_, options) {}

  [[nodiscard]] Batching batching() const {
    Batching batching = preparation_.batching(1, 1);
    batching.measure = nullptr;  // records are copied as they are
    batching.one_epoch = true;
    return batching;
  }
  [[nodiscard]] Digest encoders() const {
    return digest_of_encoder(*family_, Role::TextEncoder, options_)
        .with(digest_of_encoder(*family_, Role::ImageEncoder, options_));
  }
  [[nodiscard]] const Preparation& preparation() const { return preparation_; }

  std::string serialize(Item& item, Index step) {
    encoder_.encode({&item, 1});
    item.tensors["latents"] = draw_latents(item.tensors, options_, step, options_.data_host_index);
    Arrays tensors = family_->to_record(item.tensors);
    if (options_.masked_loss) tensors["loss_mask"] = item.tensors.at("loss_mask");
    Example example{.bytes = {{"caption", {item.caption}}, {"source_digest", {item.content.text()}}}};
    for (const auto& [name, values] : tensors) example.bytes[name] = {serialize_tensor(values)};
    return serialize_example(example);
  }

 private:
  const Options& options_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Family> family_;
  SampleLayout layout_;
  Preparation preparation_;
  SampleEncoder encoder_;
};

// One reading of the dataset. Records that are only divided anew need no model, so it is opened on demand.
class DataPass {
 public:
  DataPass(Options options, const std::function<RecordMaker&()>& open_maker)
      : options_(std::move(options)), source_(options_, [&] { return open_maker().batching().clips; }) {
    source_.report_skipped();
    if (holds_encodings()) return;
    maker_ = &open_maker();
    batching_ = maker_->batching();
  }

  [[nodiscard]] std::unique_ptr<Feed> feed() { return source_.feed(options_, batching_); }

  // All samples, or those of the evaluation set, or those that have nothing in common with it.
  void write(const Path& folder, const HeldOut* only = nullptr, const HeldOut* without = nullptr) {
    Digest work = digest_of_data(source_)
                      .with(digest_of_options(options_))
                      .with(maker_ ? maker_->encoders() : Digest{});
    if (only || without)
      work = work.with(
          std::format("{} {} {}", only != nullptr, options_.num_eval_samples, options_.timesteps_list));
    ShardWriter writer(source_.storage, folder, options_, work);
    const auto takes = [=](const Item& item) {
      return only ? only->has(item) : !without || !without->overlaps(item);
    };
    const auto prepare = [this](Item& item) {
      if (!item.features && maker_) maker_->preparation()(item);
    };
    const auto serialize = [&](Item& item, Index step) {
      const std::string record =
          item.features || !maker_ ? std::string(item.serialized) : maker_->serialize(item, step);
      return only ? only->with_timestep(item, record) : record;
    };
    if (writer.is_finished()) {
      log::info(
          "This command has finished before, and reads no image again. To encode anew, empty tfrecords_dir.");
    } else {
      writer.write(*feed(), {takes, only ? std::optional(only->size()) : std::nullopt, prepare, serialize});
    }
    if (writer.records() == 0 && options_.data_host_count == 1)
      fail<InputError>("The dataset has no samples that can be used.");
    log::info("In {}{}: {} records, {} shards.", folder.string(),
              options_.data_host_count > 1 ? ", from this host" : "", writer.records(), writer.shards());
  }

 private:
  bool holds_encodings() {
    if (!source_.may_hold_encodings()) return false;
    const std::unique_ptr<Feed> records = feed();
    records->start(0, {}, [](Item& /*item*/) {});
    const std::optional<Step> first = records->next();
    return !first || first->items.front().features;
  }

  Options options_;
  Source source_;
  Batching batching_{.frame = {options_.resolution, options_.resolution}, .one_epoch = true};
  RecordMaker* maker_ = nullptr;
};

}  // namespace

void preprocess(const Options& options) {
  const Options adapted = for_preprocessing(options);
  const auto compiled = mirror_compile_cache(adapted);
  const PassLog passes(options.metrics_file);
  std::optional<RecordMaker> maker;
  const auto open_maker = [&] -> RecordMaker& { return maker ? *maker : maker.emplace(adapted); };
  const Path& folder = *options.tfrecords_dir;
  if (!options.split_eval && !options.enable_eval_timesteps) {
    DataPass(adapted, open_maker).write(folder);
    return;
  }

  // Every host finds the same set, and the first one writes it.
  DataPass evaluation(in_plain_order(adapted), open_maker);
  const HeldOut held_out(*evaluation.feed(), options.num_eval_samples, options.timesteps_list);
  if (options.split_eval && !held_out.leaves_others())
    fail<InputError>(
        "The dataset has {} different samples, and num_eval_samples={} would leave none to train on. Lower "
        "it.",
        held_out.size(), options.num_eval_samples);
  if (options.data_host_index == 0)
    evaluation.write(options.split_eval ? folder / "eval_timesteps" : folder, &held_out);
  if (options.split_eval) DataPass(adapted, open_maker).write(folder / "train", nullptr, &held_out);
}

}  // namespace brume
