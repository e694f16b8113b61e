#include <algorithm>
#include <ranges>

#include "formats/raw_bytes.h"
#include "formats/records/array_record.h"
#include "formats/records/byte_stream.h"
#include "formats/records/example.h"
#include "formats/records/riegeli.h"
#include "formats/records/tables.h"
#include "formats/records/tfrecord.h"
#include "formats/records/tfrecord_frame.h"
#include "formats/records/webdataset.h"
#include "fuzz/targets.h"

// Checksums are repaired before parsing, or else hardly any mutation would get past them.
namespace brume::fuzz {
namespace {

using Seeds = std::vector<std::string>;

const Storage& storage() {
  static const Storage local;
  return local;
}

FileInfo stored(std::string_view bytes) { return {file_holding(bytes), std::ssize(bytes)}; }

Seeds unpacked_fixtures(const std::vector<std::string>& names) {
  Seeds seeds = fixtures("records", names);
  for (std::string& seed : seeds) seed = ByteStream(storage(), stored(seed)).read(kLargestRecord);
  return seeds;
}

void read_in_parts(decltype(&open_tfrecord) open, std::string_view bytes, const Columns& columns = {}) {
  const FileInfo file = stored(bytes);
  try {
    for (const FilePart& part : {FilePart{file, 0, file.size / 2}, FilePart{file, file.size / 2}}) {
      const auto reader = open(storage(), part, columns);
      Mark last = reader->mark();
      while (const auto record = reader->next()) {
        require(last <= record->mark && record->mark < reader->mark(), "Marks do not grow");
        last = reader->mark();
      }
    }
  } catch (const ColumnError&) {
    throw;
  } catch (const InputError& error) {
    fail("Damage was thrown instead of reported: {}", error.what());
  }
}

// Those checksums are left wrong whose last byte is zero, so that damage is tried too.
void repair(std::string& bytes, std::size_t place, const std::string& checksum) {
  if (bytes[place + checksum.size() - 1] != '\0') bytes.replace(place, checksum.size(), checksum);
}

void parse_tfrecord(std::string_view input) {
  std::string bytes(input);
  for (std::size_t start = 0; start + tfrecord::kHeaderSize + tfrecord::kChecksumSize <= bytes.size();) {
    const auto length = load_little_endian<std::uint64_t>(bytes, start);
    repair(bytes, start + 8, tfrecord::checksum_of(input.substr(start, 8)));
    start += tfrecord::kHeaderSize;
    if (length > bytes.size() - start - tfrecord::kChecksumSize) continue;
    repair(bytes, start + length, tfrecord::checksum_of(input.substr(start, length)));
    start += length + tfrecord::kChecksumSize;
  }
  read_in_parts(open_tfrecord, bytes);
}

void parse_tar(std::string_view input) {
  constexpr std::size_t kBlock = 512;
  constexpr std::size_t kChecksum = 148;
  std::string bytes(input);
  for (std::size_t start = 0; start + kBlock <= bytes.size(); start += kBlock) {
    if (bytes[start + kChecksum + 7] != ' ') continue;
    bytes.replace(start + kChecksum, 8, 8, ' ');
    const auto add = [](int sum, char byte) { return sum + static_cast<std::uint8_t>(byte); };
    bytes.replace(start + kChecksum, 6,
                  std::format("{:06o}", std::ranges::fold_left(bytes.substr(start, kBlock), 0, add)));
  }
  read_in_parts(open_webdataset, bytes, {.caption = "long", .mask = "mask"});
}

Seeds tar_seeds() {
  Seeds seeds = unpacked_fixtures({"columns.tar.gz", "gnu.tar.gz", "pax.tar.gz", "ustar.tar.gz"});
  for (std::string& seed : seeds) seed.resize(std::min<std::size_t>(seed.size(), 20'480));
  return seeds;
}

// An input is an ArrayRecord file without its block headers and padding: the start of the last block, and
// then all the others.
constexpr std::size_t kPostscriptSize = 128;
constexpr std::size_t kBlockContents = riegeli::kBlockSize - riegeli::kBlockHeaderSize;

Seeds array_record_seeds() {
  Seeds seeds = unpacked_fixtures({"brotli.array_record.gz", "snappy.array_record.gz", "zstd.array_record.gz",
                                   "single.array_record.gz", "uncompressed.array_record.gz"});
  for (std::string& seed : seeds) {
    for (std::size_t start = 0; start < seed.size(); start += kBlockContents)
      seed.erase(start, riegeli::kBlockHeaderSize);
    const std::size_t last = seed.size() - kBlockContents;
    seed = seed.substr(last, kPostscriptSize) + seed.substr(0, seed.find_last_not_of('\0', last - 1) + 1);
  }
  return seeds;
}

std::string as_blocks(std::string_view input) {
  std::string chunks(input);
  chunks.resize(round_up(std::ssize(input), kBlockContents));
  const std::string_view view = chunks;
  for (std::size_t start = 0; start + riegeli::kChunkHeaderSize <= input.size();) {
    const std::string_view data =
        view.substr(start + riegeli::kChunkHeaderSize, load_little_endian<std::uint64_t>(view, start + 8));
    repair(chunks, start + 16, little_endian(riegeli::hash_of(data)));
    repair(chunks, start, little_endian(riegeli::hash_of(view.substr(start + 8, 32))));
    start += riegeli::kChunkHeaderSize + data.size();
  }
  for (std::size_t start = 0; start < chunks.size(); start += riegeli::kBlockSize)
    chunks.insert(start, riegeli::kBlockHeaderSize, '\0');
  return chunks;
}

void parse_array_record(std::string_view input) {
  const std::string_view postscript = input.substr(0, kPostscriptSize);
  const ArrayRecordFile file(storage(),
                             stored(as_blocks(input.substr(postscript.size())) + as_blocks(postscript)));
  for (Index row = 0; row < file.size(); row += 1 + (file.size() / 64))
    require(file.at(row).mark.row == row, "A record has another's mark");
}

// Arrow reads the messages, but finding them in the file is our own work.
void parse_arrow(std::string_view input) {
  read_in_parts(open_arrow, input, {.caption = input.contains("dictionary") ? "dictionary" : "text"});
}

Seeds arrow_seeds() {
  return fixtures("tables",
                  {"types_stream.arrow", "types_file.arrow", "saved/train/data-00000-of-00002.arrow"});
}

void parse_and_rewrite_example(std::string_view input) {
  const ExampleView view = parse_example(input);
  Example example{.integers = view.integers};
  for (const auto& [name, values] : view.bytes) example.bytes[name] = std::ranges::to<Seeds>(values);
  const std::string again = serialize_example(example);
  require(parse_example(again) == ExampleView{view.bytes, view.integers},
          "An example changes when it is written");
}

Seeds tensor_seeds() {
  Seeds seeds = fixtures("records", {"listed.tensor"});
  const Seeds examples = fixtures("records", {"tensors.example"});
  for (const auto& [name, tensors] : parse_example(examples.front()).bytes)
    seeds.append_range(std::ranges::to<Seeds>(tensors));
  return seeds;
}

void parse_and_rewrite_tensor(std::string_view input) {
  const Array tensor = parse_tensor(input);
  if (tensor.type().bytes() > std::ssize(input) * 64) return;
  const Array again = parse_tensor(serialize_tensor(tensor));
  require(again.type() == tensor.type() && std::ranges::equal(again.bytes(), tensor.bytes()),
          "A tensor changes when it is written");
}

}  // namespace

std::vector<Target> record_targets() {
  return {
      {"tfrecord", [] { return fixtures("records", {"letters.tfrec"}); }, parse_tfrecord},
      {"compressed_stream",
       [] { return fixtures("records", {"letters.joined.gz", "letters.joined.zst", "letters.tfrec.zlib"}); },
       [](std::string_view input) { read_in_parts(open_tfrecord, input); }},
      {"example", [] { return fixtures("records", {"features.example", "tensors.example"}); },
       parse_and_rewrite_example},
      {"tensor_proto", tensor_seeds, parse_and_rewrite_tensor},
      {"array_record", array_record_seeds, parse_array_record},
      {"webdataset", tar_seeds, parse_tar},
      {"arrow", arrow_seeds, parse_arrow},
  };
}

}  // namespace brume::fuzz
