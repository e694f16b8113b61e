#include "data/record_sequence.h"

#include <algorithm>
#include <ranges>

namespace brume {
namespace {

constexpr Index kLargestWindow = Index{512} << 20;  // bytes, unless it has fewer than the least records

auto place_in_files(const DrawnRecord& drawn) {
  return std::tuple(drawn.ticket.turn.epoch, drawn.ticket.shard, drawn.ticket.mark);
}

}  // namespace

RecordSequence::RecordSequence(std::vector<Shard> shards, const Settings& settings)
    : shards_(std::move(shards)), settings_(settings), start_{.size = settings.least_window} {}

std::optional<DrawnRecord> RecordSequence::next() {
  while (ready_.empty()) {
    if (settings_.one_epoch && start_.turn.epoch > 0) return std::nullopt;
    while (!window_is_full_) extend_window();
    deal_window();
  }
  DrawnRecord drawn = std::move(ready_.front());
  ready_.pop_front();
  // The next window may be twice as long, and should be there when this one runs out.
  const bool has_more = !settings_.one_epoch || start_.turn.epoch == 0;
  for (int i = 0; i < 2 && has_more && !window_is_full_ && !ready_.empty(); ++i) extend_window();
  return drawn;
}

std::optional<DrawnRecord> RecordSequence::read() {
  const Index epoch = start_.turn.epoch;
  if (start_.turn.place + std::ssize(window_) == settings_.limit) return std::nullopt;
  if (shard_order_.empty()) {
    const Shuffling& all = settings_.shuffling;
    shard_order_ = Shuffling{~all.seed, all.enabled && !settings_.limit}.order(std::ssize(shards_), epoch);
  }
  for (; shards_done_ < std::ssize(shards_); ++shards_done_, reader_.reset()) {
    const Index shard = shard_order_[shards_done_];
    if (!reader_) {
      reader_ = shards_[shard].open(epoch);
      if (shards_done_ == start_.shards_done && start_.mark != Mark{}) reader_->seek(start_.mark);
    }
    if (std::optional<Record> record = reader_->next())
      return DrawnRecord{{{epoch, 0}, shard, record->mark}, *std::move(record)};
  }
  return std::nullopt;
}

void RecordSequence::extend_window() {
  std::optional<DrawnRecord> drawn = read();
  window_is_full_ = epoch_is_over_ = !drawn;
  if (!drawn) return;
  window_bytes_ += window_.emplace_back(*std::move(drawn)).record.size();
  window_is_full_ =
      std::ssize(window_) >= (window_bytes_ < kLargestWindow ? start_.size : settings_.least_window) ||
      (settings_.most_bytes && window_bytes_ >= *settings_.most_bytes);
}

void RecordSequence::deal_window() {
  // Sorted, so that a dataset that fits in one window comes in the order that it would from a folder.
  std::ranges::sort(window_, {}, place_in_files);
  for (const Index i : settings_.shuffling.order(std::ssize(window_), start_.turn.epoch, start_.window)) {
    ready_.emplace_back(std::move(window_[i])).ticket.turn = start_.turn;
    ++start_.turn.place;
  }
  const Index size = std::min(2 * start_.size, settings_.most_window);
  if (epoch_is_over_) {
    if (start_.turn.place == 0 && !settings_.one_epoch)
      fail<InputError>("The dataset's files hold no records.");
    start_ = {.turn = {start_.turn.epoch + 1, 0}, .size = size};
    shard_order_.clear();
    shards_done_ = 0;
    reader_.reset();
  } else {
    start_ = {start_.turn, start_.window + 1, size, shards_done_, reader_->mark()};
  }
  window_.clear();
  window_bytes_ = 0;
  window_is_full_ = epoch_is_over_ = false;
}

RecordSequence::Position RecordSequence::position(std::vector<Ticket> unused) const {
  std::ranges::sort(unused, {}, &Ticket::turn);
  unused.append_range(std::views::transform(ready_, &DrawnRecord::ticket));
  return {std::move(unused), start_};
}

void RecordSequence::resume(const Position& position) {
  start_ = position.cursor;
  start_.size = std::clamp(start_.size, settings_.least_window, settings_.most_window);
  shards_done_ = start_.shards_done;

  std::vector<DrawnRecord> due(
      std::from_range, std::views::transform(position.due, [](const Ticket& t) { return DrawnRecord{t}; }));
  std::ranges::sort(due, {}, place_in_files);
  std::unique_ptr<RecordReader> reader;
  for (const Ticket* last = nullptr; auto& [ticket, record] : due) {
    if (last == nullptr || last->shard != ticket.shard || last->turn.epoch != ticket.turn.epoch)
      reader = shard(ticket.shard).open(ticket.turn.epoch);
    last = &ticket;
    if (reader->mark() != ticket.mark) reader->seek(ticket.mark);
    record =
        reader->next().value_or(Record{.where = shard(ticket.shard).file, .problem = "A record has gone."});
  }
  std::ranges::sort(due, {}, [](const DrawnRecord& drawn) { return drawn.ticket.turn; });
  ready_.assign_range(std::views::as_rvalue(due));
}

}  // namespace brume
