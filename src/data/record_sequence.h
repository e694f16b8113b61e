#pragma once

#include <deque>

#include "data/order.h"
#include "data/stream.h"

namespace brume {

// Says when a record comes, and where to find it again.
struct Ticket {
  Turn turn;
  Index shard = 0;
  Mark mark;
};

struct DrawnRecord {
  Ticket ticket;
  Record record;
};

// The records of some shards, epoch after epoch. The shards come in a shuffled order, and their records are
// shuffled in windows. The first windows are small, so that training starts at once.
class RecordSequence {
 public:
  struct Settings {
    Shuffling shuffling{.enabled = false};
    Index least_window = 1;
    Index most_window = 1;
    std::optional<Index> limit;  // an epoch is then only the first so many records
    bool one_epoch = false;
    std::optional<Index> most_bytes;  // in a window, however few records that makes
  };

  // Where a window starts.
  struct Cursor {
    Turn turn;
    Index window = 0;  // its number in the epoch
    Index size = 0;
    Index shards_done = 0;
    Mark mark;
  };

  // All that is needed to go on without reading again what has been used.
  struct Position {
    std::vector<Ticket> due;  // records that have been passed but not used, in order
    Cursor cursor;
  };

  RecordSequence(std::vector<Shard> shards, const Settings& settings);

  [[nodiscard]] const Shard& shard(Index number) const { return shards_.at(number); }
  [[nodiscard]] std::optional<DrawnRecord> next();  // an InputError if an epoch has no records

  [[nodiscard]] Position position(std::vector<Ticket> unused) const;  // of those that next() has given
  void resume(const Position& position);

 private:
  [[nodiscard]] std::optional<DrawnRecord> read();  // in the files' order; nothing at the epoch's end
  void extend_window();
  void deal_window();

  std::vector<Shard> shards_;
  Settings settings_;
  std::deque<DrawnRecord> ready_;

  Cursor start_;  // of the window that is being read
  std::vector<DrawnRecord> window_;
  Index window_bytes_ = 0;
  bool window_is_full_ = false;
  bool epoch_is_over_ = false;

  std::vector<Index> shard_order_;  // of this epoch
  Index shards_done_ = 0;
  std::unique_ptr<RecordReader> reader_;
};

}  // namespace brume
