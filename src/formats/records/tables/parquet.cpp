#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <limits>

#include "formats/records/tables.h"
#include "formats/records/tables/arrow_rows.h"
#include "formats/records/tables/parquet_column.h"

namespace brume {
namespace tables {
namespace {

using parquet::arrow::SchemaField;

struct Leaf {
  std::optional<int> number;              // none if the table has no such values
  std::unique_ptr<ParquetColumn> column;  // in the current row group, once it is needed
};

struct MediaLeaves {
  Leaf bytes;
  Leaf path;
};

Leaf leaf_of(const SchemaField& field) {
  if (!field.is_leaf()) return leaf_of(field.children.at(0));
  return field.field->type()->id() == arrow::Type::NA ? Leaf() : Leaf{.number = field.column_index};
}

MediaLeaves media_leaves(const SchemaField& field) {
  if (field.is_leaf()) {
    const bool is_text = field.field->type()->id() == arrow::Type::STRING;
    return is_text ? MediaLeaves{.path = leaf_of(field)} : MediaLeaves{.bytes = leaf_of(field)};
  }
  MediaLeaves leaves;
  for (const SchemaField& child : field.children) {
    if (child.field->name() == "bytes") leaves.bytes = leaf_of(child);
    if (child.field->name() == "path") leaves.path = leaf_of(child);
  }
  return leaves;
}

// A mark is the number of rows in the file before it.
class ParquetReader : public RecordReader {
 public:
  ParquetReader(const Storage& storage, FilePart part)
      : part_(std::move(part)), file_(storage.open(part_.file)) {}

  // Gives the problem of a file that cannot be read at all.
  std::optional<std::string> open(const Columns& columns) {
    const auto damage = file_.damage_from([&] {
      read_footer();
      choose_leaves(columns);
    });
    if (!damage) return std::nullopt;
    if (const std::string start = file_.start(); !start.starts_with("PAR"))
      return not_of_format(start, "a Parquet file");
    return std::format("Its footer cannot be read ({}), so all its rows are lost.", *damage);
  }

  std::optional<Record> next() override {
    const Index row = std::max(mark_.row, first_row_);
    if (row >= end_row_) return std::nullopt;
    if (row < rows_read_ || row >= group_starts_[group_ + 1]) {
      for (Leaf* leaf :
           {&image_.bytes, &image_.path, &video_.bytes, &video_.path, &mask_.bytes, &mask_.path, &caption_})
        leaf->column.reset();
      group_ = static_cast<int>(std::ranges::upper_bound(group_starts_, row) - group_starts_.begin()) - 1;
    }
    rows_read_ = kUnknown;  // until Storage has not thrown

    Record record;
    Index following = row + 1;
    if (const auto damage = file_.damage_from([&] { record = read_row(row - group_starts_[group_]); })) {
      following = std::min(recover(row), end_row_);
      record = {.problem = lost_rows(following - row, *damage), .lost = following - row};
    }
    rows_read_ = following;
    record.where = row_name(part_.file, row + 1);
    record.mark = std::exchange(mark_, {.row = following});
    return record;
  }

  Mark mark() const override { return mark_; }
  void seek(Mark mark) override { mark_ = mark; }
  std::optional<Index> count() override { return end_row_ - first_row_; }

 private:
  static constexpr Index kUnknown = std::numeric_limits<Index>::max();

  void read_footer() {
    ReadAhead bytes(file_, 0);
    footer_ = parquet::ParquetFileReader::Open(std::make_shared<FileRange>(bytes, 0, file_.size()),
                                               parquet::ReaderProperties(bounded_pool()))
                  ->metadata();
    for (int group = 0; group < footer_->num_row_groups(); ++group) {
      const Index rows = footer_->RowGroup(group)->num_rows();
      if (rows < 0 || rows > std::numeric_limits<int>::max())
        throw Damage("a row group's size is impossible");
      group_starts_.push_back(group_starts_.back() + rows);
    }
    first_row_ = rows_before(part_.begin, 0, file_.size(), group_starts_.back());
    end_row_ = rows_before(part_.end, 0, file_.size(), group_starts_.back());
  }

  void choose_leaves(const Columns& columns) {
    // Without the Arrow schema that the file may hold, every kind of text or list has the same type.
    parquet::arrow::SchemaManifest manifest;
    check(parquet::arrow::SchemaManifest::Make(footer_->schema(), nullptr, parquet::ArrowReaderProperties(),
                                               &manifest));
    arrow::FieldVector fields;
    for (const SchemaField& field : manifest.schema_fields) fields.push_back(field.field);
    chosen_ = require_columns(part_.file, fields, columns);
    if (chosen_.image) image_ = media_leaves(manifest.schema_fields[*chosen_.image]);
    if (chosen_.video) video_ = media_leaves(manifest.schema_fields[*chosen_.video]);
    if (chosen_.mask) mask_ = media_leaves(manifest.schema_fields[*chosen_.mask]);
    if (chosen_.caption) caption_ = leaf_of(manifest.schema_fields[*chosen_.caption]);
  }

  // These rows count from the start of the group.
  Record read_row(Index row) {
    const auto read_column = [&](int column) {
      return read_media(column == chosen_.video ? video_ : image_, row);
    };
    return checked({.image = chosen_.media(read_column),
                    .mask = read_media(mask_, row),
                    .captions = read(caption_, row)},
                   chosen_);
  }

  Media read_media(MediaLeaves& leaves, Index row) {
    if (auto bytes = read(leaves.bytes, row); !bytes.empty() && !bytes[0].empty())
      return {.bytes = std::move(bytes[0])};
    if (auto path = read(leaves.path, row); !path.empty()) return {.path = std::move(path[0])};
    return {};
  }

  std::vector<std::string> read(Leaf& leaf, Index row) {
    if (!leaf.number) return {};
    last_column_ = nullptr;
    if (!leaf.column) {
      leaf.column = std::make_unique<ParquetColumn>(file_, *footer_->schema()->Column(*leaf.number),
                                                    *footer_->RowGroup(group_)->ColumnChunk(*leaf.number));
    }
    last_column_ = leaf.column.get();
    return leaf.column->read(row);
  }

  // The first row after the damage.
  Index recover(Index row) {
    const Index start = group_starts_[group_];
    const std::optional<Index> page_end = last_column_ ? last_column_->recover(row - start) : std::nullopt;
    return std::min(page_end ? start + *page_end : kUnknown, group_starts_[group_ + 1]);
  }

  FilePart part_;
  GuardedFile file_;
  std::shared_ptr<parquet::FileMetaData> footer_;
  std::vector<Index> group_starts_{0};
  Index first_row_ = 0;
  Index end_row_ = 0;
  ChosenColumns chosen_;
  MediaLeaves image_;
  MediaLeaves video_;
  MediaLeaves mask_;
  Leaf caption_;

  Mark mark_;
  int group_ = 0;
  Index rows_read_ = 0;  // the columns cannot go back before this
  ParquetColumn* last_column_ = nullptr;
};

}  // namespace
}  // namespace tables

std::unique_ptr<RecordReader> open_parquet(const Storage& storage, const FilePart& part,
                                           const Columns& columns) {
  auto reader = std::make_unique<tables::ParquetReader>(storage, part);
  if (const auto problem = reader->open(columns)) return tables::unreadable(part, *problem);
  return reader;
}

}  // namespace brume
