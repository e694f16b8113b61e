#include "data/stream.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "data/bad_samples.h"
#include "data/data_files.h"
#include "data/loose_pictures.h"
#include "data/order.h"
#include "data/workers.h"
#include "formats/records/array_record.h"
#include "formats/records/open.h"
#include "formats/records/pusa.h"

namespace brume {
namespace {

// Fetches the listed records, several at a time.
class IndexedReader final : public RecordReader {
 public:
  IndexedReader(std::vector<Index> order, std::function<Record(Index)> fetch, int threads)
      : order_(std::move(order)), fetch_(std::move(fetch)), threads_(threads) {}

  std::optional<Record> next() override {
    if (row_ >= std::ssize(order_)) return std::nullopt;
    if (!ahead_)
      ahead_.emplace(row_, std::ssize(order_), threads_, [this](Index i) { return fetch_(order_[i]); });
    Record record = ahead_->next();
    record.mark = {.row = row_++};
    return record;
  }

  [[nodiscard]] Mark mark() const override { return {.row = row_}; }
  std::optional<Index> count() override { return std::ssize(order_); }

  void seek(Mark mark) override {
    ahead_.reset();
    row_ = mark.row;
  }

 private:
  std::vector<Index> order_;
  std::function<Record(Index)> fetch_;
  int threads_;
  Index row_ = 0;
  std::optional<Prefetcher<Record>> ahead_;
};

}  // namespace

Stream::Stream(Storage storage, DatasetFiles files, const Options& options, bool takes_videos)
    : storage_(std::move(storage)),
      files_(std::move(files)),
      options_(&options),
      takes_videos_(takes_videos) {
  for (const FileInfo& file : files_.files)
    if (file.size == 0 && files_.layout != Layout::Images && files_.layout != Layout::ArrayRecord)
      log::warn("{} is empty.", file.address);
  if (files_.layout == Layout::ArrayRecord) index_array_records();
  if (files_.layout == Layout::Images) index_pictures();
  if (files_.layout == Layout::Pusa) index_pusa();
  count_ = std::min(count_, options.max_train_samples.value_or(count_));
}

void Stream::index_array_records() {
  threads_ = std::max(options_->grain_worker_count, 1);
  const auto files = std::make_shared<std::vector<std::optional<ArrayRecordFile>>>(files_.files.size());
  std::vector<std::string> problems(files->size());
  in_parallel(std::ssize(*files), threads_, [&](Index i) {
    problems[i] = problem_of([&] { (*files)[i].emplace(storage_, files_.files[i]); });
  });
  std::erase(problems, "");
  if (!problems.empty() && !options_->skip_bad_samples) {
    fail<InputError>("{}\nRepair or remove them, or set skip_bad_samples=true.",
                     std::string(std::from_range, std::views::join_with(problems, '\n')));
  }
  for (const std::string& problem : problems) log::warn("Skipping a file. {}", problem);
  std::erase_if(*files, [](const auto& file) { return !file; });

  std::vector<Index> starts;
  for (const auto& file : *files) count_ = starts.emplace_back(count_) + file->size();
  fetch_ = [files, starts](Index index) {
    const Index file = std::ranges::upper_bound(starts, index) - starts.begin() - 1;
    return (*files)[file]->at(index - starts[file]);
  };
}

void Stream::index_pictures() {
  threads_ = options_->transform_images_num_proc;
  const auto pictures = std::make_shared<std::vector<LoosePicture>>();
  for (const LoosePicture& picture : find_loose_pictures(storage_, files_, *options_, takes_videos_))
    pictures->insert(pictures->end(), picture.repeats, picture);
  count_ = std::ssize(*pictures);
  fetch_ = [pictures, storage = storage_, options = options_](Index index) {
    const LoosePicture& picture = (*pictures)[index];
    Record record{.where = picture.problem.empty() ? picture.image.address : picture.row,
                  .problem = picture.problem};
    if (record.problem.empty())
      record.problem = problem_of([&] {
        record.captions = {picture.read_caption(storage, *options)};
        record.image.bytes = storage.read(picture.image, kLargestRecord);
        if (picture.mask) record.mask.bytes = storage.read(*picture.mask, kLargestRecord);
      });
    return record;
  };
}

void Stream::index_pusa() {
  threads_ = options_->transform_images_num_proc;
  const auto folder =
      std::make_shared<const PusaFolder>(storage_, files_.files, columns_of(*options_, takes_videos_));
  count_ = folder->size();
  fetch_ = [folder](Index index) { return folder->at(index); };
}

std::vector<Shard> Stream::share(Index host, Index hosts, bool shuffled) const {
  if (is_indexed()) {
    const Shuffling shuffling{static_cast<std::uint64_t>(options_->seed), shuffled};
    return {{"", [=, this](Index epoch) {
               const std::vector<Index> all = shuffling.order(count_, epoch);
               return std::make_unique<IndexedReader>(
                   std::vector(std::from_range, all | std::views::drop(host) | std::views::stride(hosts)),
                   fetch_, threads_);
             }}};
  }
  // The files are laid end to end and cut into equal lengths.
  const Index total = bytes_of(files_);
  const auto cut = [&](Index number) { return (total / hosts * number) + std::min(total % hosts, number); };
  std::vector<Shard> shards;
  for (Index start = 0; const FileInfo& file : files_.files) {
    const FilePart part{file, std::max<Index>(cut(host) - start, 0),
                        std::min(cut(host + 1) - start, file.size)};
    start += file.size;
    if (part.begin >= part.end) continue;
    shards.emplace_back(file.address, [this, part](Index /*epoch*/) {
      return open_records(storage_, files_.layout, part, columns_of(*options_, takes_videos_));
    });
  }
  return shards;
}

}  // namespace brume
