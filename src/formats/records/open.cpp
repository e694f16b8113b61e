#include "formats/records/open.h"

#include "formats/records/tables.h"
#include "formats/records/tfrecord.h"
#include "formats/records/webdataset.h"

namespace brume {

std::unique_ptr<RecordReader> open_records(const Storage& storage, Layout layout, const FilePart& part,
                                           const Columns& columns) {
  switch (layout) {
    using enum Layout;
    case Parquet:
      return open_parquet(storage, part, columns);
    case Arrow:
      return open_arrow(storage, part, columns);
    case Json:
      return open_json(storage, part, columns);
    case Csv:
      return open_csv(storage, part, columns);
    case Text:
      return open_text(storage, part, columns);
    case WebDataset:
      return open_webdataset(storage, part, columns);
    case TfRecord:
      return open_tfrecord(storage, part, columns);
    case Images:
    case ArrayRecord:
    case Pusa:
      break;
  }
  fail("{} is not a stream of records.", part.file.address);
}

}  // namespace brume
