#include "formats/records/riegeli.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "formats/raw_bytes.h"
#include "formats/records/compression.h"
#include "formats/records/highway_hash.h"
#include "formats/records/record.h"
#include "formats/records/wire.h"

namespace brume::riegeli {
namespace {

constexpr Index kUsableSize = kBlockSize - kBlockHeaderSize;
constexpr Index kMostRecords = Index{1} << 26;  // in a chunk
constexpr Index kLargestVarint = 10;
constexpr Index kLargestData = kLargestRecord + (kLargestRecord / 4);  // with sizes, and poorly compressed

// Types of chunk.
constexpr char kSignature = 's';
constexpr char kPadding = 'p';
constexpr char kSimple = 'r';
constexpr char kTransposed = 't';

// Where `count` bytes end that start at `offset`, with the block headers that interrupt them.
Index end_of(Index offset, Index count) {
  const Index headers = (count + ((offset + kUsableSize - 1) % kBlockSize)) / kUsableSize;
  return offset + count + (headers * kBlockHeaderSize);
}

// Drops the block headers from bytes that were read at `offset`, and `skip` more from the front.
void keep_contents(std::string& bytes, Index offset, Index skip) {
  Index kept = 0;
  for (Index from = 0; from < std::ssize(bytes);) {
    const Index in_block = (offset + from) % kBlockSize;
    const Index run = std::min(kBlockSize - in_block, std::ssize(bytes) - from);
    const Index header = std::clamp<Index>(kBlockHeaderSize - in_block, 0, run);
    const Index skipped = std::min(skip, run - header);
    std::memmove(&bytes[kept], &bytes[from + header + skipped], run - header - skipped);
    kept += run - header - skipped;
    skip -= skipped;
    from += run;
  }
  bytes.resize(kept);
}

std::string after_its_hash(const std::string& bytes) { return little_endian(hash_of(bytes)) + bytes; }

struct Header {
  Index data_size = 0;
  std::uint64_t data_hash = 0;
  Index records = 0;
  Index decoded_size = 0;
};

Header parse_header(std::string_view bytes) {
  if (std::ssize(bytes) < kChunkHeaderSize) fail<ChunkError>("The file ends in the middle of its chunk.");
  const auto word = [&](int index) { return load_little_endian<std::uint64_t>(bytes, 8UL * index); };
  if (word(0) != hash_of(bytes.substr(8, kChunkHeaderSize - 8)))
    fail<ChunkError>("Its chunk's header does not match its hash.");
  const auto type = static_cast<char>(word(3));
  const std::uint64_t records = word(3) >> 8U;
  if (type == kTransposed)
    fail<ChunkError>("Its chunk is transposed, which is not supported. Write the file without `transpose`.");
  if (type != kSimple) fail<ChunkError>("Its chunk holds no records.");
  if (word(1) > kLargestData || word(4) > kLargestRecord || records > kMostRecords)
    fail<ChunkError>(
        "Its chunk is over the limit of {} bytes or {} records. Write the file with a smaller group_size.",
        kLargestRecord, kMostRecords);
  return {static_cast<Index>(word(1)), word(2), static_cast<Index>(records), static_cast<Index>(word(4))};
}

std::string unpack_buffer(char method, std::string_view buffer, Index limit) {
  const std::uint64_t size = wire::take_varint(buffer);
  if (std::cmp_greater(size, limit)) fail<InputError>("It is larger than its header says.");
  switch (method) {
    case 'b':
      return unpack(Compression::Brotli, buffer, static_cast<Index>(size));
    case 's':
      return unpack(Compression::Snappy, buffer, static_cast<Index>(size));
    case 'z':
      return unpack(Compression::Zstd, buffer, static_cast<Index>(size));
    default:
      fail<InputError>("Its compression is of an unknown kind.");
  }
}

// The data is: the method of compression, the size of the first buffer, the records' sizes, the records.
Chunk decode(const Header& header, std::string data) {
  if (data.empty()) fail<InputError>("It is empty.");
  const char method = data.front();
  std::string_view values = std::string_view(data).substr(1);
  const std::uint64_t sizes_size = wire::take_varint(values);
  if (sizes_size > values.size()) fail<InputError>("Its list of sizes is cut short.");
  std::string_view sizes = values.substr(0, sizes_size);
  values.remove_prefix(sizes_size);

  std::string unpacked_sizes;
  Index position = std::ssize(data) - std::ssize(values);
  if (method != 0) {
    sizes = unpacked_sizes = unpack_buffer(method, sizes, kLargestVarint * header.records);
    data = unpack_buffer(method, values, header.decoded_size);
    position = 0;
  }
  std::vector bounds{position};
  while (!sizes.empty() && std::ssize(bounds) <= header.records) {
    position += static_cast<Index>(std::min<std::uint64_t>(wire::take_varint(sizes), data.size() + 1));
    bounds.push_back(position);
  }
  if (!sizes.empty() || std::ssize(bounds) != header.records + 1 || position != std::ssize(data))
    fail<InputError>("Its records' sizes do not add up.");
  return {std::move(data), std::move(bounds)};
}

}  // namespace

std::uint64_t hash_of(std::string_view bytes) {
  const auto first = load_little_endian<std::uint64_t>("Riegeli/");
  const auto second = load_little_endian<std::uint64_t>("records\n");
  return highway_hash({first, second, first, second}, bytes);
}

Chunk read_chunk(const InputFile& file, Index offset, Index likely_size) {
  const Index left = file.info().size - offset;
  if (offset < 0 || left <= 0) fail<ChunkError>("Its chunk lies outside the file.");
  const Index header_size = end_of(offset, kChunkHeaderSize) - offset;
  std::string bytes = file.read(offset, std::min(std::max(likely_size, header_size), left));
  std::string header_bytes = bytes.substr(0, header_size);
  keep_contents(header_bytes, offset, 0);
  const Header header = parse_header(header_bytes);

  const Index size = end_of(offset, kChunkHeaderSize + header.data_size) - offset;
  if (size > left) fail<ChunkError>("The file ends in the middle of its chunk.");
  const Index fetched = std::ssize(bytes);
  bytes.resize(size);
  if (size > fetched) file.read(offset + fetched, std::span(bytes).subspan(fetched));
  keep_contents(bytes, offset, kChunkHeaderSize);
  if (hash_of(bytes) != header.data_hash) fail<ChunkError>("Its chunk does not match its hash.");
  try {
    return decode(header, std::move(bytes));
  } catch (const InputError& error) {
    fail<ChunkError>("Its chunk is malformed. {}", error.what());
  }
}

Writer::Writer(const Path& file) : file_(file) { write_chunk(kSignature, {}, 0, 0); }

// Each record takes a byte for its size, so no chunk needs the padding that makes it as long as their number.
Index Writer::add_chunk(std::span<const std::string_view> records) {
  std::string sizes;
  for (const std::string_view record : records) sizes += wire::varint(record.size());
  std::string data = '\0' + wire::varint(sizes.size()) + sizes;
  const Index head_size = std::ssize(data);
  for (const std::string_view record : records) data += record;
  const Index offset = position_;
  write_chunk(kSimple, data, std::ssize(records), std::ssize(data) - head_size);
  return offset;
}

void Writer::pad_to_block() {
  Index room = round_up(position_, kBlockSize) - position_;
  if (room == 0) return;
  if (room < kChunkHeaderSize) room += kUsableSize;
  write_chunk(kPadding, std::string(room - kChunkHeaderSize, '\0'), 0, 0);
}

void Writer::write_chunk(char type, std::string_view data, Index records, Index decoded_size) {
  const std::string header =
      after_its_hash(little_endian(std::ssize(data)) + little_endian(hash_of(data)) +
                     little_endian((records * 256) + type) + little_endian(decoded_size));
  const Index begin = position_;
  const Index end = end_of(begin, kChunkHeaderSize + std::ssize(data));
  for (std::string_view rest : {std::string_view(header), data}) {
    while (!rest.empty()) {
      if (position_ % kBlockSize == 0) {
        file_.write(after_its_hash(little_endian(position_ - begin) + little_endian(end - position_)));
        position_ += kBlockHeaderSize;
      }
      const std::string_view run = rest.substr(0, kBlockSize - (position_ % kBlockSize));
      file_.write(run);
      position_ += std::ssize(run);
      rest.remove_prefix(run.size());
    }
  }
}

}  // namespace brume::riegeli
