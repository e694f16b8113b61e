#include "formats/containers/flax_file.h"

#include <algorithm>
#include <array>
#include <format>
#include <msgpack.hpp>

#include "base/stored_elements.h"
#include "formats/containers/file_view.h"

namespace brume {
namespace {

constexpr Index kMostEntries = 200'000;
constexpr char kArrayExtension = 1;
constexpr char kScalarExtension = 3;
constexpr std::string_view kChunkedMarker = "__msgpack_chunked_array__";

// NumPy's names for these are ours.
constexpr std::array kNumpyTypes{DType::F32, DType::BF16, DType::F16, DType::F64, DType::I32,
                                 DType::U32, DType::I64,  DType::U8,  DType::Bool};

struct Piece {
  TensorType type;
  Index offset = 0;  // in the file
};

// The leaves of the tree, by their paths.
struct Leaves : msgpack::null_visitor {
  std::map<std::string, std::string_view> arrays;
  std::map<std::string, Index> integers;
  std::vector<std::string> chunked;  // paths with a closing slash

  std::string path;
  std::vector<std::size_t> starts;  // of each key in `path`
  bool in_key = false;
  Index entries = 0;

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how msgpack's visitors work
  bool start_map(std::uint32_t /*size*/) {
    if (!starts.empty()) path += '/';
    starts.push_back(path.size());
    return !in_key && path.size() < kLongestName;
  }
  bool end_map() {
    starts.pop_back();
    return true;
  }
  bool start_map_key() {
    path.resize(starts.back());
    in_key = true;
    return ++entries < kMostEntries;
  }
  bool end_map_key() {
    in_key = false;
    return true;
  }
  static bool start_array(std::uint32_t /*size*/) { return false; }  // Flax writes lists as maps

  bool visit_str(const char* text, std::uint32_t size) {
    if (in_key && size < kLongestName) path.append(text, size);
    return !in_key || size < kLongestName;
  }
  bool visit_boolean(bool /*value*/) {
    if (path.ends_with(kChunkedMarker))
      chunked.push_back(path.substr(0, path.size() - kChunkedMarker.size()));
    return true;
  }
  bool visit_positive_integer(std::uint64_t value) {
    if (in_key) path += std::to_string(value);
    if (!in_key) integers[path] = static_cast<Index>(value);
    return true;
  }
  bool visit_ext(const char* bytes, std::uint32_t size) {  // the extension's type comes first
    if (size > 0 && (bytes[0] == kArrayExtension || bytes[0] == kScalarExtension))
      arrays[path] = {bytes + 1, size - 1};
    return true;
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)
};

// An array is packed as (shape, the type's name, the elements).
Piece locate(std::string_view packed, const std::string& name, std::string_view whole, const Path& file) try {
  const auto in_place = [](msgpack::type::object_type, std::size_t, void*) { return true; };
  const msgpack::unpack_limit limit(kMostAxes, 0, kLongestName, packed.size(), 0, 3);
  const msgpack::object_handle handle =
      msgpack::unpack(packed.data(), packed.size(), in_place, nullptr, limit);
  const auto [shape, type_name, elements] =
      handle.get().as<std::tuple<Shape, std::string, msgpack::type::raw_ref>>();
  const auto* dtype = std::ranges::find(kNumpyTypes, type_name, name_of);
  if (dtype == kNumpyTypes.end()) refuse_element_type(file, name, type_name);
  const TensorType type{*dtype, shape};
  if (checked_bytes(type) != elements.size)
    damaged_file(file, std::format("the size of tensor {} does not match its shape", name));
  return {type, elements.size == 0 ? 0 : elements.ptr - whole.data()};
} catch (const msgpack::unpack_error&) {
  damaged_file(file, std::format("the entry for {} is cut off or oversized", name));
} catch (const msgpack::type_error&) {
  damaged_file(file, std::format("the entry for {} is malformed", name));
}

using Pieces = std::map<std::string, std::vector<Piece>>;

// Flax cuts an array of over a gigabyte into {marker, "shape": {"0": ...}, "chunks": {"0": ...}}.
void join_chunks(const std::string& path, const Leaves& leaves, Pieces& pieces, TensorTypes& types,
                 const Path& file) {
  const std::string name = path.substr(0, path.size() - 1);
  TensorType type;
  for (std::size_t axis = 0; axis < kMostAxes; ++axis)
    if (const auto found = leaves.integers.find(std::format("{}shape/{}", path, axis));
        found != leaves.integers.end())
      type.shape.push_back(found->second);
  std::vector<Piece> chunks;
  Index bytes = 0;
  while (auto chunk = pieces.extract(std::format("{}chunks/{}", path, chunks.size()))) {
    types.erase(chunk.key());
    const TensorType& own = chunks.emplace_back(chunk.mapped().front()).type;
    type.dtype = chunks.front().type.dtype;
    if (own.dtype == type.dtype && own.shape.size() == 1)
      bytes += own.bytes();
    else
      damaged_file(file, std::format("the chunks of tensor {} are of different kinds", name));
  }
  if (chunks.empty() || bytes != checked_bytes(type))
    damaged_file(file, std::format("the chunks of tensor {} do not match its shape", name));
  pieces[name] = std::move(chunks);
  types[name] = std::move(type);
}

}  // namespace

StoredTensors open_flax_file(const Path& file) {
  const FileView view(file);
  const std::string_view whole = view.bytes();
  Leaves leaves;
  std::size_t parsed = 0;
  if (!msgpack::parse(whole.data(), whole.size(), parsed, leaves) || parsed != whole.size() ||
      leaves.arrays.empty())
    damaged_file(file, "it is cut off, or is not a tree of Flax's arrays");

  StoredTensors stored{.where = file};
  const auto pieces = std::make_shared<Pieces>();
  for (const auto& [name, packed] : leaves.arrays)
    stored.types[name] = (*pieces)[name].emplace_back(locate(packed, name, whole, file)).type;
  for (const std::string& path : leaves.chunked) join_chunks(path, leaves, *pieces, stored.types, file);

  stored.read = [file, pieces,
                 types = std::make_shared<const TensorTypes>(stored.types)](const std::string& name) {
    std::vector<Array> chunks;
    for (const auto& [type, offset] : pieces->at(name)) chunks.push_back(map_array(file, offset, type));
    return (chunks.size() == 1 ? chunks.front() : concatenate(chunks)).reshape(types->at(name).shape);
  };
  return stored;
}

}  // namespace brume
