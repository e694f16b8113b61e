#include <crc32c/crc32c.h>

#include <algorithm>
#include <fstream>
#include <ranges>

#include "base/safetensors.h"
#include "formats/containers/flax_file.h"
#include "formats/containers/pickle.h"
#include "formats/containers/torch_file.h"
#include "formats/orbax/zarr_array.h"
#include "formats/raw_bytes.h"
#include "formats/records/wire.h"
#include "fuzz/targets.h"
#include "support/files.h"

namespace brume::fuzz {
namespace {

void check(const Array& tensor, const TensorType& type) {
  require(tensor.type() == type, "A tensor is not of the type that was promised");
  const Array touched = Array::copy_of(type, tensor.bytes());
  require(std::ranges::equal(touched.bytes(), tensor.bytes()), "A tensor changes");
}

void read_all(const StoredTensors& stored) {
  for (const auto& [name, type] : stored.types) check(stored.read(name), type);
}

void parse_safetensors(std::string_view input) {
  const SafetensorsFile file(file_holding(input));
  for (const auto& [name, type] : file.types()) check(file.read(name), type);
}

void parse_pickles(std::string_view input) {
  do {
    const Pickle pickle(input, "input");
    for (const Pickle::Value& value : pickle.values()) (void)value.global_name();
  } while (input.starts_with('\x80'));
}

// With the header and the checksum that would otherwise stop every mutation.
std::string sealed(const std::string& magic, std::string_view body) {
  const std::string start =
      magic + little_endian<std::uint64_t>(body.size() + 18) + std::string(2, '\0') + std::string(body);
  return start + little_endian(crc32c::Crc32c(start));
}

std::string varints(std::initializer_list<std::size_t> numbers) {
  std::string bytes;
  for (const std::size_t number : numbers) bytes += wire::varint(number);
  return bytes;
}

// A leaf with a 2 x 2 array of which one chunk is stored.
std::vector<std::string> ocdbt_nodes() {
  const std::string header = R"({"shape": [2, 2], "chunks": [2, 1], "dtype": "<f4"})";
  return {varints({0, 0, 2, 2, 9, 3}) + "a/.zarray0.1" + varints({header.size(), 8, 0, 0}) + header +
          "12345678"};
}

void parse_ocdbt_node(std::string_view input) {
  static const testing::TempFolder folder;
  const std::string node = sealed("\x0c\xdb\x20\xde", input);
  const std::size_t height = input.empty() ? 0 : input.front() & 1;
  std::ofstream(folder / "d") << node;
  std::ofstream(folder / "manifest.ocdbt")
      << sealed("\x0c\xdb\x3a\x2a", std::string(21, '\0') + varints({1, 1, 0}) + "d" +
                                        varints({1, 1, height, 0, 0, node.size()}));
  const Storage storage;
  const auto database =
      std::make_shared<const orbax::Database>(storage, folder.path(), storage.list(folder.path()));
  for (const std::string& key : std::views::keys(database->values())) {
    if (!key.ends_with(orbax::ZarrArray::kHeader)) continue;
    orbax::ZarrArray array(database, key.substr(0, key.rfind('/')));
    if (array.type().bytes() > 1 << 20) continue;  // a model's own sizes bound what is read
    check(array.whole(), array.type());
    std::ignore = array.row(array.type().shape.front() - 1);
  }
}

}  // namespace

std::vector<Target> weight_targets() {
  return {
      {"safetensors",
       [] { return fixtures("weight_files", {"flax_expected.safetensors", "float8.safetensors"}); },
       parse_safetensors},
      {"pickle", [] { return fixtures("weight_files", {"stream.ckpt"}); }, parse_pickles},
      {"torch_stream", [] { return fixtures("weight_files", {"stream.ckpt"}); },
       [](std::string_view input) { read_all(open_torch_stream(file_holding(input))); }},
      // Entries that are not compressed are mapped, so their checksums are not in the way.
      {"torch_archive",
       [] { return fixtures("weight_files", {"archive.ckpt", "deflated.ckpt", "protocol5.bin"}); },
       [](std::string_view input) { read_all(open_torch_archive(file_holding(input))); }},
      {"ocdbt", ocdbt_nodes, parse_ocdbt_node},
      {"flax", [] { return fixtures("weight_files", {"flax.msgpack"}); },
       [](std::string_view input) { read_all(open_flax_file(file_holding(input))); }},
  };
}

}  // namespace brume::fuzz
