#include "formats/records/tables/arrow_messages.h"
#include "formats/raw_bytes.h"

#include <arrow/buffer.h>
#include <arrow/extension_type.h>
#include <arrow/ipc/reader.h>

#include <algorithm>
#include <utility>

namespace brume::tables {
namespace {

using arrow::ipc::MessageType;

// A message is this, the length of its header in four bytes, the header and the body. All start at multiples
// of eight.
constexpr std::string_view kMarker = "\xFF\xFF\xFF\xFF";
constexpr Index kPrefixSize = 8;
constexpr Index kLongestHeader = Index{16} << 20;
constexpr Index kLongestHeaderSought = Index{1} << 20;  // each false start may cost this much

bool has_dictionary(const arrow::DataType& type) {
  if (type.id() == arrow::Type::EXTENSION)
    return has_dictionary(*static_cast<const arrow::ExtensionType&>(type).storage_type());
  return type.id() == arrow::Type::DICTIONARY ||
         std::ranges::any_of(type.fields(), [](const auto& field) { return has_dictionary(*field->type()); });
}

}  // namespace

// The stream without the batches that come before the wanted one.
class ArrowMessages::Feed : public arrow::ipc::MessageReader {
 public:
  explicit Feed(ArrowMessages& messages) : messages_(&messages), offset_(messages.after_schema_) {}

  arrow::Result<std::unique_ptr<arrow::ipc::Message>> ReadNextMessage() override {
    if (!std::exchange(gave_schema_, true))
      return arrow::ipc::Message::Open(messages_->schema_header_, nullptr);
    while (offset_ <= messages_->wanted_batch_) {
      const std::optional<Frame> frame = messages_->sound_frame_at(offset_, kLongestHeader);
      offset_ = frame ? frame->end : messages_->find_frame(offset_ + kPrefixSize);
      if (!frame || (frame->type == MessageType::RECORD_BATCH && frame->begin != messages_->wanted_batch_))
        continue;
      if (frame->type == MessageType::NONE) break;
      ARROW_ASSIGN_OR_RAISE(auto body, messages_->bytes_.read(frame->body, frame->end - frame->body));
      return arrow::ipc::Message::Open(frame->header, std::move(body));
    }
    return arrow::Status::Invalid("a dictionary is missing");
  }

 private:
  ArrowMessages* messages_;
  Index offset_;
  bool gave_schema_ = false;
};

std::optional<Frame> ArrowMessages::sound_frame_at(Index offset, Index longest_header) {
  if (offset == size_) return Frame{.begin = offset, .body = offset, .end = offset};
  if (offset > size_ - kPrefixSize) return std::nullopt;
  const auto prefix = value_of(bytes_.read(offset, kPrefixSize));
  const auto length = load_little_endian<std::uint32_t>(std::string_view(*prefix), kMarker.size());
  if (!std::string_view(*prefix).starts_with(kMarker) || length % 8 != 0 ||
      std::cmp_greater(length, std::min(longest_header, size_ - offset - kPrefixSize)))
    return std::nullopt;
  Frame frame{.begin = offset, .body = offset + kPrefixSize + length, .end = frame.body};
  if (length == 0) return frame;

  frame.header = value_of(bytes_.read(offset + kPrefixSize, length));
  const auto message = arrow::ipc::Message::Open(frame.header, nullptr).ValueOr(nullptr);
  if (!message || message->type() == MessageType::NONE || message->body_length() < 0 ||
      message->body_length() % 8 != 0)
    return std::nullopt;
  frame.type = message->type();
  frame.end += std::min(message->body_length(), size_);
  if (frame.type != MessageType::RECORD_BATCH) return frame;

  // A batch of no columns needs no body.
  FileRange nothing(bytes_, 0, 0);
  const auto batch = arrow::ipc::ReadRecordBatch(*frame.header, arrow::schema(arrow::FieldVector()), &memo_,
                                                 {.use_threads = false}, &nothing)
                         .ValueOr(nullptr);
  if (!batch || batch->num_rows() < 0 || batch->num_rows() >= kMostBatchRows) return std::nullopt;
  frame.rows = batch->num_rows();
  return frame;
}

Frame ArrowMessages::frame_at(Index offset) {
  std::optional<Frame> frame = sound_frame_at(offset, kLongestHeader);
  if (!frame) throw Damage("a header is damaged or cut short");
  return *std::move(frame);
}

Index ArrowMessages::find_frame(Index from) {
  constexpr Index kStep = Index{16} << 10;
  while (from < size_) {
    const auto bytes = value_of(bytes_.read(from, std::min(kStep, size_ - from)));
    for (Index at = 0; at < bytes->size(); at += kPrefixSize) {
      if (!std::string_view(*bytes).substr(at).starts_with(kMarker)) continue;
      const std::optional<Frame> frame = sound_frame_at(from + at, kLongestHeaderSought);
      if (frame && frame->type != MessageType::NONE) return from + at;
    }
    from += kStep;
  }
  return size_;
}

Index ArrowMessages::read_schema() {
  // A file starts with its magic, which writers pad with zeros to 8 or 64 bytes. Polars then leaves out the
  // schema's prefix.
  constexpr Index kMagicSize = 8;
  const bool has_magic = std::string_view(*value_of(bytes_.read(0, kMagicSize))).starts_with("ARROW1");
  const Frame frame = frame_at(has_magic ? find_frame(kMagicSize) : 0);
  const bool is_bare = has_magic && frame.type != MessageType::SCHEMA;
  after_schema_ = is_bare ? frame.begin : frame.end;
  schema_header_ = is_bare
                       ? value_of(bytes_.read(kMagicSize, std::min(frame.begin - kMagicSize, kLongestHeader)))
                       : frame.header;
  if (!schema_header_) throw Damage("there is none");
  schema_ =
      value_of(arrow::ipc::ReadSchema(*value_of(arrow::ipc::Message::Open(schema_header_, nullptr)), &memo_));
  if (!schema_->is_native_endian()) throw Damage("it is big-endian");
  return after_schema_;
}

void ArrowMessages::choose_columns(std::vector<int> ascending) {
  has_dictionaries_ = std::ranges::any_of(
      ascending, [&](int column) { return has_dictionary(*schema_->field(column)->type()); });
  options_.included_fields = std::move(ascending);
}

std::shared_ptr<arrow::RecordBatch> ArrowMessages::read_batch(const Frame& frame) {
  if (frame.end > size_) throw Damage("the file is cut short");
  FileRange body(bytes_, frame.body, frame.end);
  const auto batch =
      has_dictionaries_
          ? read_with_dictionaries(frame)
          : value_of(arrow::ipc::ReadRecordBatch(*frame.header, schema_, &memo_, options_, &body));
  check(batch->ValidateFull());
  return batch;
}

std::shared_ptr<arrow::RecordBatch> ArrowMessages::read_with_dictionaries(const Frame& frame) {
  std::shared_ptr<arrow::RecordBatchReader> stream = std::move(stream_);  // which a failure discards
  if (frame.begin <= std::exchange(wanted_batch_, frame.begin) || !stream)
    stream = value_of(arrow::ipc::RecordBatchStreamReader::Open(std::make_unique<Feed>(*this), options_));
  auto batch = value_of(stream->Next());
  if (!batch) throw Damage("a dictionary is missing");
  stream_ = std::move(stream);
  return batch;
}

}  // namespace brume::tables
