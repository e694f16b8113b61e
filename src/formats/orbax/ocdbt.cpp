#include "formats/orbax/ocdbt.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "formats/raw_bytes.h"
#include "formats/records/compression.h"
#include "formats/records/wire.h"

namespace brume::orbax {
namespace {

constexpr std::string_view kManifestMagic = "\x0c\xdb\x3a\x2a";
constexpr std::string_view kNodeMagic = "\x0c\xdb\x20\xde";
// In bytes of memory. It has an entry for each shard of each tensor.
constexpr Index kLargestTree = Index{1} << 30;
constexpr Index kEntryBytes = 256;  // beside an entry's key

void require(bool holds, std::string_view otherwise) {
  if (!holds) fail<InputError>("{}.", otherwise);
}

// Fields are stored in columns: a count, then that many of each in turn.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }

  std::string_view bytes(Index count) {
    require(count >= 0 && count <= std::ssize(rest_), "An entry is cut off");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  Index byte() { return static_cast<unsigned char>(bytes(1).front()); }
  Index number() {
    return static_cast<Index>(
        std::min<std::uint64_t>(wire::take_varint(rest_), std::numeric_limits<Index>::max()));
  }

  Shape numbers(Index count) {
    require(count <= std::ssize(rest_), "An entry is cut off");
    Shape column(std::max<Index>(count, 0));
    for (Index& value : column) value = number();
    return column;
  }

 private:
  std::string_view rest_;
};

struct DataFile {
  std::string base;  // which comes before the names in the nodes that the file holds
  std::string name;
};

class TreeReader {
 public:
  TreeReader(const Storage& storage, const std::string& folder, const std::vector<FileInfo>& files) {
    const std::size_t length = join_address(folder, "").size();
    for (const FileInfo& file : files) files_.emplace(file.address.substr(length), storage.open(file));
  }

  std::map<std::string, Database::Value> read() && {
    const std::string body =
        unwrap(range_of(kManifest, 0, file_named(kManifest)->info().size), kManifestMagic);
    Cursor in(body);
    in.bytes(16);  // its identity
    require(in.number() == 0, "Its manifest is of the numbered kind, which Orbax does not write");
    in.numbers(2);                      // the limits of values and nodes
    in.byte();                          // the arity of the tree of versions
    if (in.number() != 0) in.bytes(4);  // the level of compression
    const std::vector<DataFile> table = file_table(in, "");
    const Index versions = in.number();
    require(versions > 0, "It is empty");
    in.numbers(versions);  // their generations
    const Index height = static_cast<unsigned char>(in.bytes(versions).back());
    const Places roots = places(in, table, versions);
    read_node(roots, versions - 1, height, "");
    return std::move(values_);
  }

 private:
  struct Places {
    std::vector<const DataFile*> files;
    Shape offsets;
    Shape sizes;
  };

  // Keys share prefixes and nodes may be shared, so a small file could stand for a huge tree.
  void spend(Index bytes) { require((spent_ += bytes) <= kLargestTree, "Its index takes more than 1 GiB"); }

  [[nodiscard]] std::shared_ptr<const InputFile> file_named(const std::string& name) const {
    if (!files_.contains(name)) fail<InputError>("Its file {:.200?} is missing.", name);
    return files_.at(name);
  }

  [[nodiscard]] Database::Value range_of(const std::string& name, Index offset, Index size) const {
    const std::shared_ptr<const InputFile> file = file_named(name);
    if (size > file->info().size - offset) fail<InputError>("Its file {} is cut off.", name);
    return {.file = file, .offset = offset, .size = size};
  }

  // Magic number, length, version, compression, body, CRC-32C.
  std::string unwrap(const Database::Value& place, std::string_view magic) {
    spend(std::min(place.size, kLargestTree + 1));
    const std::string whole = place.read(0, place.size);
    require(whole.starts_with(magic) && whole.size() >= 16, "A part of its index is not what it should be");
    const std::size_t end = whole.size() - 4;
    require(crc32c::Crc32c(whole.data(), end) == load_little_endian<std::uint32_t>(whole, end),
            "A part of its index does not match its checksum");
    Cursor in(std::string_view(whole).substr(12, end - 12));
    require(in.number() == 0, "It is of a later version of OCDBT than Brume reads");
    if (in.number() == 0) return std::string(in.rest());
    Unpacker unpacker(Compression::Zstd, [packed = in.rest()] mutable { return std::exchange(packed, {}); });
    std::string body;
    for (auto piece = unpacker.next(); !piece.empty(); piece = unpacker.next()) {
      spend(std::ssize(piece));
      body += piece;
    }
    require(!unpacker.is_damaged(), "A part of its index cannot be unpacked");
    return body;
  }

  // Each text starts with some of the one before it, and has a length of another kind if `lengths` is given.
  std::vector<std::string> texts(Cursor& in, Index count, Shape* lengths) {
    spend(std::min(count, kLargestTree) * kEntryBytes);
    Shape shared = in.numbers(count - 1);
    shared.insert(shared.begin(), 0);
    const Shape own = in.numbers(count);
    if (lengths != nullptr) *lengths = in.numbers(count);
    std::vector<std::string> all(count);
    for (Index i = 0; i < count; ++i) {
      if (i > 0) all[i] = all[i - 1].substr(0, shared[i]);
      all[i] += in.bytes(own[i]);
      spend(std::ssize(all[i]));
    }
    return all;
  }

  std::vector<DataFile> file_table(Cursor& in, const std::string& base) {
    Shape base_lengths;
    std::vector<DataFile> table;
    for (const std::string& name : texts(in, in.number(), &base_lengths)) {
      spend(2 * std::ssize(base));
      table.emplace_back(base + name.substr(0, base_lengths[table.size()]), base + name);
    }
    return table;
  }

  static Places places(Cursor& in, const std::vector<DataFile>& table, Index count, bool has_sizes = true) {
    Places found;
    for (const Index number : in.numbers(count)) {
      require(number < std::ssize(table), "An entry names no file");
      found.files.push_back(&table[number]);
    }
    found.offsets = in.numbers(count);
    if (has_sizes) found.sizes = in.numbers(count);
    return found;
  }

  void read_node(const Places& nodes, Index which, Index height, const std::string& prefix) {
    const DataFile& file = *nodes.files[which];
    const std::string body =
        unwrap(range_of(file.name, nodes.offsets[which], nodes.sizes[which]), kNodeMagic);
    Cursor in(body);
    require(in.byte() == height, "A node is at the wrong height");
    const std::vector<DataFile> table = file_table(in, file.base);
    const Index count = in.number();
    Shape common;  // of each child's key, to all that is below it
    const std::vector<std::string> keys = texts(in, count, height > 0 ? &common : nullptr);
    spend(count * std::ssize(prefix));
    if (height > 0) {
      const Places children = places(in, table, count);
      for (Index i = 0; i < count; ++i)
        read_node(children, i, height - 1, prefix + keys[i].substr(0, common[i]));
      return;
    }
    const Shape sizes = in.numbers(count);
    const Shape is_outside = in.numbers(count);
    const Places outside = places(in, table, count - std::ranges::count(is_outside, 0), /*has_sizes=*/false);
    for (Index i = 0, next = 0; i < count; ++i) {
      Database::Value& value = values_[prefix + keys[i]];
      if (is_outside[i] == 0) {
        value = {.held = std::string(in.bytes(sizes[i])), .size = sizes[i]};
      } else {
        value = range_of(outside.files[next]->name, outside.offsets[next], sizes[i]);
        ++next;
      }
    }
  }

  std::map<std::string, std::shared_ptr<const InputFile>> files_;  // so that no name leads out of the folder
  std::map<std::string, Database::Value> values_;
  Index spent_ = 0;
};

}  // namespace

std::string Database::Value::read(Index from, Index most) const {
  const Index count = std::min(most, size - from);
  if (count <= 0) return {};
  return file ? file->read(offset + from, count) : held.substr(from, count);
}

Database::Database(const Storage& storage, const std::string& folder, const std::vector<FileInfo>& files) try
    : folder_(folder), values_(TreeReader(storage, folder, files).read()) {
} catch (const AccessError&) {
  throw;
} catch (const InputError& problem) {
  fail<InputError>(
      "The checkpoint {} cannot be read. {} Copy the whole folder again, or name an earlier step.", folder,
      problem.what());
}

}  // namespace brume::orbax
