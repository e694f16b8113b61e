#include "formats/records/tfrecord.h"

#include "formats/raw_bytes.h"
#include "formats/records/sequential_reader.h"
#include "formats/records/tfrecord_frame.h"

namespace brume {
namespace {

using tfrecord::kChecksumSize;
using tfrecord::kHeaderSize;

// A record belongs to the part in which its header starts.
class TfRecordReader final : public SequentialReader {
 public:
  TfRecordReader(const Storage& storage, const FilePart& part)
      : SequentialReader(storage.open(part.file), part.begin, part.end) {}

 private:
  Index find_first(Index begin, Index end) override {
    constexpr Index kStride = 4096;
    for (Index start = begin; start < end; start += kStride) {
      stream().seek(start);
      const std::string_view bytes = stream().peek(kStride + kHeaderSize - 1);
      const Index places = std::ssize(bytes) - kHeaderSize + 1;
      for (Index i = 0; i < std::min(places, end - start); ++i) {
        // Two quick tests come first: no length reaches 4 GiB, and no header is all zeros.
        const auto word = [&](Index at) { return load_little_endian<std::uint32_t>(bytes, i + at); };
        if (word(4) != 0 || (word(0) | word(8)) == 0) continue;
        if (tfrecord::length_in(bytes.substr(i))) return start + i;
      }
      if (places < kStride) break;
    }
    return kEnd;
  }

  Step read_at(Index offset, Index end) override {
    stream().seek(offset);
    const std::string_view header = stream().peek(kHeaderSize);
    if (header.empty() && !stream().is_damaged()) return {};
    if (header.size() < kHeaderSize) return cut_short(offset);

    // Damage just past the end is reported here, since the next part's search passes over it.
    const auto length = tfrecord::length_in(header);
    if (!length) {
      const char* problem = offset == 0 ? "The file does not start as a TFRecord file does."
                                        : "Its length does not match its checksum.";
      return {{{.where = where(offset), .problem = problem}}, find_first(offset + 1, end)};
    }
    if (offset >= end) return {};
    if (*length > kLargestRecord) {
      const auto problem = std::format("It has {} bytes, and the limit is {}.", *length, kLargestRecord);
      return {{{.where = where(offset), .problem = problem}}, find_first(offset + kHeaderSize, end)};
    }
    return read_data(offset, static_cast<Index>(*length), end);
  }

  Step read_data(Index offset, Index length, Index end) {
    const Index next = offset + kHeaderSize + length + kChecksumSize;
    if (!stream().is_compressed() && next > stored_size())
      return {cut_short(offset).record, find_first(offset + kHeaderSize, end)};
    stream().seek(offset + kHeaderSize);
    std::string data = stream().read(length + kChecksumSize);
    if (stream().position() < next) return cut_short(offset);
    const bool intact = data.ends_with(tfrecord::checksum_of(std::string_view(data).substr(0, length)));
    if (!intact)
      return {{{.where = where(offset), .problem = "Its data does not match its checksum."}}, next};
    data.resize(length);
    return {{{.where = where(offset), .example = std::move(data)}}, next};
  }

  Step cut_short(Index offset) {
    const char* problem = stream().is_damaged() ? "The file's compressed data is damaged or cut short here."
                                                : "The file ends in the middle of it.";
    return {{{.where = where(offset), .problem = problem}}};
  }

  std::string where(Index offset) {
    if (const auto number = row()) return std::format("{}, record {}", address(), *number + 1);
    return std::format("{}, byte {}", address(), offset);
  }
};

class TfRecordWriter final : public RecordWriter {
 public:
  explicit TfRecordWriter(const Path& file) : file_(file) {}

  void add(std::string_view record) override {
    check_record_size(record);
    file_.write(tfrecord::header_for(record.size()));
    file_.write(record);
    file_.write(tfrecord::checksum_of(record));
  }

  void finish() override { file_.commit(); }

 private:
  AtomicFile file_;
};

}  // namespace

std::unique_ptr<RecordReader> open_tfrecord(const Storage& storage, const FilePart& part, const Columns&) {
  return std::make_unique<TfRecordReader>(storage, part);
}

std::unique_ptr<RecordWriter> create_tfrecord(const Path& file) {
  return std::make_unique<TfRecordWriter>(file);
}

}  // namespace brume
