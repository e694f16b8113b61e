#pragma once

#include <arrow/type.h>

#include "formats/records/tables/rows.h"

// Which columns and rows of a Parquet or Arrow file are read.
namespace brume::tables {

inline constexpr std::size_t kMostValuesInRow = 1'000'000;  // since a few bytes can stand for any number

// Also refuses a column whose type cannot serve.
[[nodiscard]] ChosenColumns require_columns(const FileInfo& file, const arrow::FieldVector& fields,
                                            const Columns& wanted);

// Of the rows that lie evenly over the bytes [begin, end), how many come before `position`.
[[nodiscard]] Index rows_before(Index position, Index begin, Index end, Index rows);

[[nodiscard]] std::string lost_rows(Index count, std::string_view reason);

}  // namespace brume::tables
