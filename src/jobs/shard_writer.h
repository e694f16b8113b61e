#pragma once

#include "config/options.h"
#include "data/feed.h"
#include "storage/storage.h"

namespace brume {

// Writes a feed's records into tfrecords_dir. MaxDiffusion reads every file there, so how far the work has
// come is recorded in the run's folder.
class ShardWriter {
 public:
  // `work` stands for all that the records depend on. An InputError refuses a folder that holds anything
  // else.
  ShardWriter(Storage storage, std::string folder, const Options& options, const Digest& work);

  [[nodiscard]] Index records() const { return progress_.records; }
  [[nodiscard]] Index shards() const { return progress_.shards; }
  [[nodiscard]] bool is_finished() const { return progress_.finished; }

  struct Job {
    std::function<bool(const Item&)> takes;
    std::optional<Index> most;  // records, after which the rest of the feed is not read
    Prepare prepare;
    std::function<std::string(Item&, Index step)> serialize;
  };

  // Starts the feed after the last whole shard, and writes what it gives. Each step has one item.
  void write(Feed& feed, const Job& job);

 private:
  struct Progress {
    Index shards = 0;
    Index records = 0;
    Index steps = 0;
    std::string position;
    bool finished = false;
  };

  [[nodiscard]] std::string shard_name(Index number) const;
  void save_progress() const;

  Storage storage_;
  const Options* options_;
  std::string folder_;
  Index per_shard_;
  bool array_record_;
  std::string work_;
  std::string progress_file_;
  Progress progress_;
};

}  // namespace brume
