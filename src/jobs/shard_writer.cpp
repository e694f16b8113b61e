#include "jobs/shard_writer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "formats/records/array_record.h"
#include "formats/records/tfrecord.h"

namespace brume {
namespace {

constexpr int kProgressVersion = 1;
constexpr Index kRecordsPerShard = 1000;
constexpr Index kRecordsBetweenReports = 100;

}  // namespace

ShardWriter::ShardWriter(Storage storage, std::string folder, const Options& options, const Digest& work)
    : storage_(std::move(storage)),
      options_(&options),
      folder_(std::move(folder)),
      per_shard_(options.no_records_per_shard.value_or(kRecordsPerShard)),
      array_record_(options.record_format == Options::RecordFormat::ArrayRecord),
      work_(work.with(shard_name(0)).text()),
      progress_file_(options.output_dir / options.run_name /
                     std::format("preprocess-{:.8}.json", digest_of(shard_name(0)).text())) {
  std::vector<std::string> present;
  for (const FileInfo& file : storage_.list(folder_)) present.push_back(file.address);
  const auto is_present = [&](Index shard) { return std::ranges::binary_search(present, shard_name(shard)); };

  bool is_ours = false;
  if (storage_.find(progress_file_)) {
    const Json saved = parse_json(storage_.read(progress_file_, kLargestRecord), progress_file_);
    is_ours = saved.value("format_version", 0) == kProgressVersion && saved.value("work", "") == work_;
    if (is_ours) {
      progress_ = {saved.at("shards"), saved.at("records"), saved.at("steps"), saved.at("position"),
                   saved.at("finished")};
    }
  }
  // Other hosts write their shards beside these.
  if (!is_ours && (options.data_host_count > 1 ? is_present(0) : !present.empty())) {
    fail<InputError>(
        "{} holds files that this command did not write, or wrote from other data or options, such as {}. "
        "Nothing is replaced: remove them, or choose another tfrecords_dir.",
        folder_, present.front());
  }
  for (Index shard = 0; shard < progress_.shards; ++shard)
    if (!is_present(shard)) progress_ = {};
}

// As MaxDiffusion names them: the second number counts the records as if this shard were full.
std::string ShardWriter::shard_name(Index number) const {
  const Index among_all = (number * options_->data_host_count) + options_->data_host_index;
  return Path(folder_) / std::format("file_{:02}-{}.{}", among_all, (among_all + 1) * per_shard_,
                                     array_record_ ? "array_record" : "tfrec");
}

void ShardWriter::save_progress() const {
  storage_.write(progress_file_, Json{{"format_version", kProgressVersion},
                                      {"work", work_},
                                      {"shards", progress_.shards},
                                      {"records", progress_.records},
                                      {"steps", progress_.steps},
                                      {"position", progress_.position},
                                      {"finished", progress_.finished}}
                                     .dump());
}

void ShardWriter::write(Feed& feed, const Job& job) {
  if (progress_.shards > 0)
    log::info("Resuming after {} records in {} shards", progress_.records, progress_.shards);
  save_progress();
  feed.start(progress_.steps, progress_.position, [job](Item& item) {
    if (job.takes(item)) job.prepare(item);
  });
  Index steps = progress_.steps;
  auto next = [&, taken = progress_.records] mutable {
    std::optional<Step> step = taken++ == job.most ? std::nullopt : feed.next();
    for (; step && (step->items.front().is_padding() || !job.takes(step->items.front())); step = feed.next())
      ++steps;
    return step;
  };

  for (std::optional<Step> step = next(); step; step = next()) {
    const std::string shard = shard_name(progress_.shards);
    Index count = 0;
    storage_.produce(shard, [&](const Path& file) {
      const std::unique_ptr<RecordWriter> writer =
          array_record_ ? create_array_record(file) : create_tfrecord(file);
      while (step) {
        writer->add(job.serialize(step->items.front(), steps++));
        if (++count == per_shard_) break;
        if (count % kRecordsBetweenReports == 0) log::info("{} records so far", progress_.records + count);
        step = next();
      }
      writer->finish();
    });
    progress_ = {progress_.shards + 1, progress_.records + count, steps, step ? step->position() : "", !step};
    save_progress();
    log::info("Wrote {}", shard);
  }

  progress_.finished = true;
  save_progress();
}

}  // namespace brume
