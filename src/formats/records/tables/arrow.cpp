#include <arrow/record_batch.h>

#include <algorithm>
#include <set>

#include "formats/records/tables.h"
#include "formats/records/tables/arrow_cells.h"
#include "formats/records/tables/arrow_messages.h"
#include "formats/records/tables/arrow_rows.h"

namespace brume {
namespace tables {
namespace {

// All that is needed to go on without a look at earlier messages.
struct Place {
  static constexpr Index kRadix = ArrowMessages::kMostBatchRows;
  static constexpr Index kMostEarlierRows = Index{1} << 32;

  Index offset = 0;        // of a message
  Index earlier_rows = 0;  // in the batches before it
  Index row = 0;           // within it

  [[nodiscard]] static Place at(Mark mark) { return {mark.offset, mark.row / kRadix, mark.row % kRadix}; }
  [[nodiscard]] Mark mark() const { return {offset, earlier_rows * kRadix + row}; }
  [[nodiscard]] Place after(const Frame& frame) const {
    return {frame.end, std::min(earlier_rows + frame.rows, kMostEarlierRows), 0};
  }
};

// The rows of a batch count as lying evenly over its bytes, which decides the part that each is in.
class ArrowReader : public RecordReader {
 public:
  ArrowReader(const Storage& storage, FilePart part)
      : part_(std::move(part)), file_(storage.open(part_.file)), messages_(file_) {}

  // Gives the problem of a file that cannot be read at all.
  std::optional<std::string> open(const Columns& columns) {
    const std::string start = file_.start();
    if (!start.starts_with("ARROW1") && !start.starts_with("\xFF\xFF\xFF\xFF"))
      return not_of_format(start, "an Arrow file");
    const auto damage = file_.damage_from([&] {
      first_message_ = messages_.read_schema();
      choose_columns(columns);
    });
    if (damage) return std::format("Its schema cannot be read ({}), so all its rows are lost.", *damage);
    return std::nullopt;
  }

  std::optional<Record> next() override {
    Place place = mark_ == Mark() ? Place{.offset = first_message_} : Place::at(mark_);
    while (place.offset < part_.end) {
      const Index offset = place.offset;
      if (std::optional<Record> record = advance(place)) {
        record->mark = std::exchange(mark_, place.mark());
        return record;
      }
      if (place.offset == offset) break;
    }
    return std::nullopt;
  }

  Mark mark() const override { return mark_; }
  void seek(Mark mark) override { mark_ = mark; }

 private:
  void choose_columns(const Columns& columns) {
    chosen_ = require_columns(part_.file, messages_.schema().fields(), columns);
    std::set<int> used;
    for (const auto& column : {chosen_.image, chosen_.caption, chosen_.mask, chosen_.video})
      if (column) used.insert(*column);
    for (auto* column : {&chosen_.image, &chosen_.caption, &chosen_.mask, &chosen_.video})
      if (*column) *column = static_cast<int>(std::distance(used.begin(), used.find(**column)));
    messages_.choose_columns({used.begin(), used.end()});
  }

  // Passes a row of this part, or else the rest of a message. Stays where it is at the end of the stream.
  std::optional<Record> advance(Place& place) {
    if (!frame_ || frame_->begin != place.offset) {
      batch_.reset();
      frame_.reset();
      if (const auto damage = file_.damage_from([&] { frame_ = messages_.frame_at(place.offset); }))
        return pass_damaged_header(place, *damage);
    }
    if (frame_->type == arrow::ipc::MessageType::NONE) return std::nullopt;
    const Index end = std::min(frame_->end, file_.size());
    const Index row = std::max(place.row, rows_before(part_.begin, frame_->begin, end, frame_->rows));
    const Index end_row = rows_before(part_.end, frame_->begin, end, frame_->rows);
    if (row >= end_row) {
      place = place.after(*frame_);
      return std::nullopt;
    }

    Record record;
    const auto damage = file_.damage_from([&] {
      if (!batch_) batch_ = messages_.read_batch(*frame_);
      record = read_row(row);
    });
    const Index following = batch_ ? row + 1 : end_row;
    if (damage) record = {.problem = lost_rows(following - row, *damage), .lost = following - row};
    record.where = row_name(part_.file, place.earlier_rows + row + 1);
    place.row = following;
    if (following == frame_->rows) place = place.after(*frame_);
    return record;
  }

  std::optional<Record> pass_damaged_header(Place& place, const std::string& damage) {
    const Index offset = place.offset;
    place.offset = file_.size();
    std::ignore = file_.damage_from([&] { place.offset = messages_.find_frame(offset + 8); });
    if (offset < part_.begin) return std::nullopt;
    return Record{.where = row_name(part_.file, place.earlier_rows + 1),
                  .problem = std::format("It cannot be read ({}), so the rows in {} bytes are lost.", damage,
                                         place.offset - offset)};
  }

  Record read_row(Index row) const {
    Record record{.image = chosen_.media([&](int column) { return media_at(*batch_->column(column), row); })};
    if (chosen_.mask) record.mask = media_at(*batch_->column(*chosen_.mask), row);
    if (chosen_.caption) record.captions = captions_at(*batch_->column(*chosen_.caption), row);
    return checked(std::move(record), chosen_);
  }

  FilePart part_;
  GuardedFile file_;
  ArrowMessages messages_;
  Index first_message_ = 0;
  ChosenColumns chosen_;  // among those that are read

  Mark mark_;
  std::optional<Frame> frame_;
  std::shared_ptr<arrow::RecordBatch> batch_;  // of frame_, once it is needed
};

}  // namespace
}  // namespace tables

std::unique_ptr<RecordReader> open_arrow(const Storage& storage, const FilePart& part,
                                         const Columns& columns) {
  auto reader = std::make_unique<tables::ArrowReader>(storage, part);
  if (const auto problem = reader->open(columns)) return tables::unreadable(part, *problem);
  return reader;
}

}  // namespace brume
