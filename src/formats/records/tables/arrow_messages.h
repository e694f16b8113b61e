#pragma once

#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/message.h>
#include <arrow/ipc/options.h>

#include "formats/records/tables/arrow_file.h"

namespace brume::tables {

// Where one message of Arrow's IPC format lies.
struct Frame {
  Index begin = 0;
  Index body = 0;
  Index end = 0;                                                 // beyond the file's, if that is cut short
  arrow::ipc::MessageType type = arrow::ipc::MessageType::NONE;  // which ends the stream
  Index rows = 0;
  std::shared_ptr<arrow::Buffer> header;
};

// The messages of an IPC stream, which an IPC file also holds. Failures throw Damage.
class ArrowMessages {
 public:
  static constexpr Index kMostBatchRows = Index{1} << 30;

  explicit ArrowMessages(GuardedFile& file) : size_(file.size()), bytes_(file, file.size()) {}

  [[nodiscard]] Frame frame_at(Index offset);
  [[nodiscard]] Index find_frame(Index from);  // the first sound one, or the end of the file

  // Gives the position after the schema.
  Index read_schema();
  [[nodiscard]] const arrow::Schema& schema() const { return *schema_; }
  void choose_columns(std::vector<int> ascending);

  // The chosen columns, validated.
  [[nodiscard]] std::shared_ptr<arrow::RecordBatch> read_batch(const Frame& frame);

 private:
  class Feed;
  [[nodiscard]] std::optional<Frame> sound_frame_at(Index offset, Index longest_header);
  [[nodiscard]] std::shared_ptr<arrow::RecordBatch> read_with_dictionaries(const Frame& frame);

  Index size_;
  ReadAhead bytes_;
  std::shared_ptr<arrow::Buffer> schema_header_;
  Index after_schema_ = 0;
  std::shared_ptr<arrow::Schema> schema_;
  arrow::ipc::DictionaryMemo memo_;
  arrow::ipc::IpcReadOptions options_{.memory_pool = bounded_pool(), .use_threads = false};

  // Only Arrow's reader of whole streams keeps dictionaries.
  bool has_dictionaries_ = false;
  std::shared_ptr<arrow::RecordBatchReader> stream_;
  Index wanted_batch_ = 0;
};

}  // namespace brume::tables
