#pragma once

#include <parquet/column_reader.h>

#include "formats/records/tables/arrow_file.h"

namespace brume::tables {

// One leaf column of one row group. It fetches a page only when it is asked for a row in it.
class ParquetColumn {
 public:
  ParquetColumn(GuardedFile& file, const parquet::ColumnDescriptor& type,
                const parquet::ColumnChunkMetaData& chunk);
  ParquetColumn(const ParquetColumn&) = delete;
  ParquetColumn& operator=(const ParquetColumn&) = delete;
  ~ParquetColumn();

  // The row's values that are not null, with numbers as text. Rows must be asked for in ascending order.
  [[nodiscard]] std::vector<std::string> read(Index row);

  // After read(row) has failed: the next row that may yet be read, if the damage ends with its page.
  [[nodiscard]] std::optional<Index> recover(Index row);

 private:
  class Pages;
  struct Value {
    std::optional<std::string> text;
    bool starts_row = true;
  };

  std::unique_ptr<parquet::PageReader> open_pages(const std::shared_ptr<FileRange>& bytes,
                                                  parquet::Compression::type compression, bool verify) const;
  void skip_to(Index row);
  Value read_value();

  const parquet::ColumnDescriptor* type_;
  parquet::Compression::type compression_;
  Index values_;
  Index begin_;
  ReadAhead bytes_;
  Index dictionary_size_ = 0;  // in bytes, at begin_
  std::shared_ptr<FileRange> data_;
  std::unique_ptr<parquet::PageReader> data_pages_;
  std::shared_ptr<parquet::ColumnReader> reader_;

  Index wanted_row_ = 0;
  Index next_row_ = 0;             // that reader_ would give
  Index page_end_ = 0;             // the rows in the pages so far. Lists do not tell.
  std::optional<Value> upcoming_;  // the end of a list shows only in the next one
};

}  // namespace brume::tables
