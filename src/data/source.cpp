#include "data/source.h"

#include <algorithm>

#include "base/log.h"
#include "data/bad_samples.h"
#include "data/census.h"
#include "data/data_files.h"
#include "data/folder_dataset.h"
#include "data/indexed_feed.h"
#include "data/local_copy.h"
#include "data/shapes.h"
#include "data/stream_feed.h"
#include "data/synthetic.h"
#include "formats/records/datasets/file_names.h"
#include "storage/postponement.h"

namespace brume {
namespace {

using enum Options::DatasetType;

constexpr Index kEndless = Index{1} << 50;
constexpr Index kLargestCopy = Index{4} << 30;  // that dataset_type=auto makes, in bytes

bool holds_examples(Layout layout) { return datasets::is_record_layout(layout) || layout == Layout::Pusa; }

bool takes_long_to_read(const DatasetFiles& folder) {
  constexpr Index kMostFiles = 512;
  constexpr Index kMostBytes = 128 << 20;
  return is_remote(folder.root) && (std::ssize(folder.files) > kMostFiles || bytes_of(folder) > kMostBytes);
}

// Whether dataset_type=auto stands for tf, under which encodings are cached.
bool is_worth_copying(const DatasetFiles& files) {
  const bool holds_pictures = files.layout == Layout::Parquet || files.layout == Layout::Arrow ||
                              files.layout == Layout::WebDataset || files.layout == Layout::Images;
  return files.root.starts_with("hf://") && holds_pictures && bytes_of(files) <= kLargestCopy;
}

// Of a dataset that a stream stands for. It can only guess at its length.
class AbsentFeed final : public Feed {
 public:
  AbsentFeed(std::shared_ptr<const Stream> stream, const Options& options, Batching batching, Index batch)
      : stream_(std::move(stream)), options_(&options), batching_(std::move(batching)), batch_(batch) {}

  Index steps_in(Index epochs) override {
    const Index samples = stream_->is_indexed()
                              ? stream_->count()
                              : take_census(
                                    stream_, *options_, batching_, [](Item&) {}, options_->max_train_samples)
                                    .likely_samples;
    const Index length = std::max<Index>(samples, 1);
    return ceil_div(std::min(epochs, kEndless / length) * length, batch_);
  }

  void start(Index /*first_step*/, const std::string& /*position*/, Prepare /*prepare*/) override {
    refuse();
  }
  std::optional<Step> next() override { refuse(); }

 private:
  [[noreturn]] static void refuse() { throw NotDownloaded("The dataset has not been downloaded."); }

  std::shared_ptr<const Stream> stream_;
  const Options* options_;
  Batching batching_;
  Index batch_;
};

}  // namespace

Source::Source(const Options& options, const std::function<std::optional<ClipRule>()>& clips)
    : storage(options.hub_token()), cache(storage, save_location(options)) {
  if (cache.folder().starts_with("hf://")) storage.check_writable(cache.folder());  // which says why not
  if (options.split_eval && options.tfrecords_dir) {  // whatever else is named holds the held-out samples too
    const std::string folder = *options.tfrecords_dir / "train";
    if (storage.list(folder).empty())
      fail<InputError>(
          "With split_eval, training reads {}, which is empty. Run `brume preprocess` with the same options "
          "first.",
          folder);
    stream = std::make_shared<Stream>(storage, find_dataset_files(storage, {.name = folder, .split = "all"}),
                                      options, false);
    return;
  }
  if (options.dataset_type == Synthetic) return;
  bool has_asked = false;
  const auto takes_videos = [&] {
    if (const std::optional<ClipRule> rule = std::exchange(has_asked, true) ? std::nullopt : clips())
      lengths_.emplace(*rule, options);
    return lengths_.has_value();
  };
  if (options.dataset_type == Shapes) {
    dataset = shapes_dataset(options.max_train_samples);
  } else if (const std::optional<Path>& folder = options.instance_data_dir) {
    if (std::error_code absent;
        options.class_data_dir && (*folder == *options.class_data_dir ||
                                   std::filesystem::equivalent(*folder, *options.class_data_dir, absent)))
      fail<InputError>(
          "class_data_dir is the folder of the subject's pictures. Give the class a folder of its own.");
    takes_videos();
    dataset =
        open_folder(whole_folder(storage, *folder, other_folders(options)), options, options.instance_prompt);
  } else {
    open_named(options, takes_videos);
  }
}

void Source::open_named(const Options& options, const std::function<bool()>& takes_videos) {
  DatasetRequest request = request_of(options);
  request.takes_videos = takes_videos;
  const Options::DatasetType type = options.dataset_type;
  const auto copy = [&] {
    return LocalCopy(storage,
                     std::format("{:?} {} {:?} {:?} {:?}", request.name, request.patterns, request.config,
                                 request.split, request.subfolder),
                     cache.folder(), options, takes_videos());
  };
  std::optional<DatasetFiles> files;
  try {
    files = find_files(storage, request, options);
  } catch (const Error& problem) {  // datasets get withdrawn, and networks fail
    if (std::error_code absent; (type != Auto && type != Tf) || !request.patterns.empty() ||
                                std::filesystem::exists(request.name, absent) || !copy().exists())
      throw;
    log::warn("Using the dataset's earlier copy. {}", problem.what());
  }

  if (files) {
    if (options.masked_loss && options.mask_dir && files->layout != Layout::Images)
      fail<InputError>(
          "mask_dir is for a folder of images. A table holds or names its masks in mask_column.");
    const bool is_encoded = holds_examples(files->layout);
    if (!is_encoded) takes_videos();
    const bool is_folder = files->layout == Layout::Images && type != Hf;
    const bool copies = type == Tf ? !is_encoded && (!is_folder || is_remote(files->root))
                                   : type == Auto && is_worth_copying(*files);
    if (!copies) {
      if (is_folder && downloads_wait() && takes_long_to_read(*files)) {
        list_download({files->root, bytes_of(*files)});
        stands_for = StandsFor::Folder;
      }
      if (is_folder && stands_for == StandsFor::Itself)
        dataset = open_folder(*files, options);
      else
        open_stream(*std::move(files), options);
      return;
    }
  }
  open_copy(copy(), std::move(files), options);
}

void Source::open_stream(DatasetFiles files, const Options& options) {
  const bool takes_videos = lengths_ && !holds_examples(files.layout);
  stream = std::make_shared<Stream>(storage, std::move(files), options, takes_videos);
}

void Source::open_copy(const LocalCopy& copy, std::optional<DatasetFiles> original, const Options& options) {
  if (original && !downloads_wait()) {
    copy.update(*std::move(original));
  } else if (original && !copy.is_of(*original)) {
    copy.plan_update(*original);
    stands_for = StandsFor::Copy;
    open_stream(*std::move(original), options);
    return;
  }
  Options plain;
  plain.masked_loss = options.masked_loss;
  plain.default_caption = options.default_caption;
  plain.skip_bad_samples = options.skip_bad_samples || lengths_;
  plain.transform_images_num_proc = options.transform_images_num_proc;
  dataset = open_folder(copy.files(), plain);
  if (options.skip_bad_samples) return;
  // A copy serves for any length of clip, so its videos are judged only now, and by the rule for streams.
  BadSamples bad(options.max_bad_share);
  bad.add(0, "", dataset->size());
  for (const std::string& problem : std::exchange(skipped_, {})) bad.add(0, problem);
}

std::shared_ptr<const Dataset> Source::open_folder(const DatasetFiles& folder, const Options& options,
                                                   const std::optional<std::string>& fixed_caption) {
  const CheckedFolder checked = open_folder_dataset(storage, folder, cache, options, lengths_, fixed_caption);
  skipped_.append_range(checked.skipped);
  shortened_.append_range(checked.shortened);
  refused_ += checked.refused;
  return checked.dataset;
}

bool Source::may_hold_encodings() const { return stream && holds_examples(stream->files().layout); }

Index Source::size() const { return dataset && dataset->size() < kEndless ? dataset->size() + refused_ : 0; }

std::string Source::describe() const {
  if (!stream) return size() > 0 ? std::format("{} samples", size()) : "endless samples";
  const std::vector<FileInfo>& files = stream->files().files;
  if (!trains_as_stream())
    return stream->is_indexed() ? std::format("{} samples", stream->count())
                                : "a copy of " + (files.size() == 1 ? files[0].address
                                                                    : std::format("{} files", files.size()));
  if (stream->files().layout == Layout::Pusa) return "the encodings that " + files[0].address + " lists";
  return files.size() == 1 ? "the records of " + files[0].address
                           : std::format("a stream of {} files", files.size());
}

void Source::report_skipped() {
  for (const std::string& paragraph : std::exchange(shortened_, {})) log::warn("{}", paragraph);
  if (skipped_.empty()) return;
  std::string list;
  for (const std::string& problem : skipped_) list += "\n  " + problem;
  log::warn("Skipping bad samples, {} in all:{}", skipped_.size(), list);
  skipped_.clear();
}

std::unique_ptr<Feed> Source::feed(const Options& options, const Batching& batching) {
  batch_size_ = batching.passes * batching.rows * options.data_host_count;
  if (trains_as_stream()) return stream_feed(stream, cache, options, batching);
  if (stream) return std::make_unique<AbsentFeed>(stream, options, batching, batch_size_);
  if (options.dataset_type == Synthetic) {
    if (!options.synthetic_num_samples && !options.max_train_samples &&
        (options.num_train_epochs || batching.one_epoch))
      fail<InputError>("Synthetic data has no end, so it has no epochs. Set synthetic_num_samples.");
    const Index size =
        options.synthetic_num_samples ? *options.synthetic_num_samples * batch_size_ : kEndless;
    dataset = synthetic_dataset(std::min(size, options.max_train_samples.value_or(size)),
                                batching.clips ? batching.clips->longest : 1);
  }
  return std::make_unique<IndexedFeed>(dataset, options, batching);
}

std::shared_ptr<const Dataset> Source::open_class_pictures(const std::string& folder,
                                                           const Options& options) {
  Options plain;
  plain.max_train_samples = options.num_class_images;
  plain.folder_repeats = false;
  plain.skip_bad_samples = options.skip_bad_samples;
  plain.transform_images_num_proc = options.transform_images_num_proc;
  return open_folder(whole_folder(storage, folder, {options.instance_data_dir.value_or("")}), plain,
                     options.class_prompt);
}

}  // namespace brume
