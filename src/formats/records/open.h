#pragma once

#include "formats/records/dataset_files.h"
#include "formats/records/record.h"

namespace brume {

// A reader for any layout that is a stream of records.
[[nodiscard]] std::unique_ptr<RecordReader> open_records(const Storage& storage, Layout layout,
                                                         const FilePart& part, const Columns& columns);

}  // namespace brume
