#include "data/local_copy.h"

#include <algorithm>
#include <atomic>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/progress.h"
#include "data/bad_samples.h"
#include "data/data_files.h"
#include "data/record_contents.h"
#include "data/record_sequence.h"
#include "data/workers.h"
#include "storage/postponement.h"

namespace brume {
namespace {

constexpr auto kFormat = "datasets-v1";

struct Copied {
  std::string problem;
  Index samples = 1;  // that it cost
  std::string row;
  std::vector<FileInfo> named_files;
};

// Files are named by their contents, so that a copy that was cut short, or an earlier version, is not wasted.
std::string store(const Storage& storage, const std::string& folder, std::string_view bytes,
                  const std::string& ending) {
  const std::string digest = digest_of(bytes).text();
  std::string name = std::format("{}/{}{}", digest.substr(0, 2), digest, ending);
  const std::optional<FileInfo> present = storage.find(folder + '/' + name);
  if (!present || present->size != std::ssize(bytes))
    storage.write(folder + '/' + name, bytes, /*durable=*/false);
  return name;
}

// The copy of a video says where it came from, since reports on its length name the copy.
std::string video_ending(const Record& record) {
  constexpr std::size_t kLongest = 100;
  std::string origin = Path(record.image.path.empty() ? record.where : record.image.path).filename();
  std::ranges::replace_if(
      origin, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  return std::format("-{}.video", origin.substr(0, kLongest));
}

Copied copy(DrawnRecord drawn, const std::string& file, const Stream& stream, const std::string& folder,
            const Options& options, bool takes_videos) {
  const Index samples = drawn.record.lost;
  std::optional<RecordContents> contents;
  const std::string problem = problem_of([&] {
    contents.emplace(std::move(drawn.record), file, stream, options, takes_videos);
    if (contents->encodings()) fail<InputError>("{} holds no image.", contents->record().where);
    std::ignore = contents->picture().check();
  });
  if (!problem.empty()) return {problem, samples};
  const Record& record = contents->record();
  const std::string ending = contents->picture().is_video ? video_ending(record) : ".image";
  Json row{{"image", store(stream.storage(), folder, record.image.bytes, ending)}, {"text", record.captions}};
  if (!record.mask.empty()) row["mask"] = store(stream.storage(), folder, record.mask.bytes, ".image");
  return {.row = row.dump() + '\n', .named_files = contents->named_files()};
}

std::string version_of(const std::optional<FileInfo>& file) {
  return file ? std::format("{} {}", file->size, file->version) : "";
}

}  // namespace

LocalCopy::LocalCopy(Storage storage, const std::string& name, const std::string& location,
                     const Options& options, bool takes_videos)
    : storage_(std::move(storage)),
      options_(&options),
      takes_videos_(takes_videos),
      folder_(Path(location) / kFormat /
              digest_of(std::format("{:?} {:?} {:?} {:?} {} {:?} {} {}", name, options.image_column,
                                    options.caption_column, options.masked_loss ? options.mask_column : "",
                                    options.default_caption.has_value(), options.default_caption.value_or(""),
                                    options.max_train_samples.value_or(0), options.folder_repeats) +
                        (takes_videos ? std::format(" {:?}", options.video_column) : ""))
                  .text()) {}

bool LocalCopy::exists() const { return storage_.find(record_).has_value(); }

bool LocalCopy::is_current(const Digest& version) const {
  if (!exists()) return false;
  Json record = parse_json(storage_.read(record_, kLargestRecord), record_);
  const Json& named = record["named_files"];
  std::atomic<bool> same = record["version"] == version.text() && record["whole"] == true;
  in_parallel(same ? std::ssize(named) : 0, options_->transform_images_num_proc, [&](Index i) {
    if (named[i].at(1) != version_of(storage_.find(named[i].at(0)))) same = false;
  });
  return same;
}

Digest LocalCopy::version_of_all(const DatasetFiles& original) const {
  Digest version;
  std::vector<FileInfo> files = original.files;
  if (options_->masked_loss && options_->mask_dir) files.append_range(storage_.list(*options_->mask_dir));
  for (const FileInfo& file : files)
    version = version.with(Path(file.address).filename().string()).with(version_of(file));
  return version;
}

bool LocalCopy::is_of(const DatasetFiles& original) const { return is_current(version_of_all(original)); }

void LocalCopy::plan_update(const DatasetFiles& original) const {
  constexpr Index kUsualSample = 1 << 20;  // bytes
  Index bytes = bytes_of(original);
  if (const std::optional<Index> most = options_->max_train_samples; most && *most < bytes / kUsualSample)
    bytes = *most * kUsualSample;
  bytes -= bytes_of(files());
  list_download({original.root.empty() ? original.files.front().address : original.root,
                 std::max<Index>(bytes, 0), is_remote(folder_) ? "" : folder_});
}

void LocalCopy::update(DatasetFiles original) const {
  const Digest version = version_of_all(original);
  if (is_current(version)) return;

  const Stream stream(storage_, std::move(original), *options_, takes_videos_);
  RecordSequence records(
      stream.share(0, 1, /*shuffled=*/false),
      {.limit = stream.is_indexed() ? std::nullopt : options_->max_train_samples, .one_epoch = true});
  BadSamples bad(options_->max_bad_share);
  std::string table;
  Json named = Json::array();
  with_elapsed_time(std::format("Copying the dataset to {}", folder_), [&] {
    Workers<Copied> workers(options_->transform_images_num_proc);
    for (std::optional<DrawnRecord> drawn; (drawn = records.next()) || !workers.empty();) {
      if (drawn) {
        workers.push([&, file = records.shard(drawn->ticket.shard).file, drawn = *drawn] mutable {
          return copy(std::move(drawn), file, stream, folder_, *options_, takes_videos_);
        });
        if (!workers.is_busy()) continue;
      }
      const Copied copied = workers.pop();
      bad.add(0, copied.problem, copied.samples);
      table += copied.row;
      for (const FileInfo& file : copied.named_files)
        named.push_back(Json::array({file.address, version_of(file)}));
    }
  });
  if (table.empty()) fail<InputError>("{} has no samples that can be used.", stream.files().root);
  storage_.write(folder_ + "/metadata.jsonl", table);
  // What a bad record names may be mended without a change to any file that is recorded here.
  const bool whole = bad.tally.in_run.bad == 0 || stream.files().files.front().address.starts_with("hf://");
  storage_.write(record_, Json{{"version", version.text()}, {"whole", whole}, {"named_files", named}}.dump(
                              -1, ' ', false, Json::error_handler_t::replace));
}

DatasetFiles LocalCopy::files() const { return {.root = folder_, .files = storage_.list(folder_)}; }

}  // namespace brume
