#include "base/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/unaligned.h"

namespace brume {
namespace {

constexpr Index kLengthBytes = 8;
constexpr std::uint64_t kLargestHeader = 100'000'000;  // the format's own limit

struct Code {
  std::string_view text;
  Encoding encoding;
};

constexpr auto kCodes = std::to_array<Code>({{"F32", {DType::F32}},
                                             {"BF16", {DType::BF16}},
                                             {"F16", {DType::F16}},
                                             {"F64", {DType::F64}},
                                             {"I32", {DType::I32}},
                                             {"U32", {DType::U32}},
                                             {"I64", {DType::I64}},
                                             {"U8", {DType::U8}},
                                             {"BOOL", {DType::Bool}},
                                             {"F8_E4M3", {DType::U8, Float8::E4M3}},
                                             {"F8_E5M2", {DType::U8, Float8::E5M2}}});

std::string_view code_of(DType dtype) {
  return std::ranges::find(kCodes, dtype, [](const Code& code) { return code.encoding.held; })->text;
}

[[noreturn]] void damaged(const Path& file, const std::string& why) {
  fail<InputError>("{} is damaged or is not a safetensors file: {}. Copy or download it again.",
                   file.string(), why);
}

std::string read_header(const Path& file, Index file_size) {
  if (file_size < kLengthBytes) damaged(file, std::format("it has only {} bytes", file_size));
  const auto start = map_file(file, 0, kLengthBytes);
  if (std::memcmp(start.get(), "version ", kLengthBytes) == 0) {
    fail<InputError>("{} is a Git LFS pointer, not the weights. Run `git lfs pull` in its repository.",
                     file.string());
  }
  const auto length = load_unaligned<std::uint64_t>(start.get(), 0);
  if (length > kLargestHeader || std::cmp_greater(length, file_size - kLengthBytes)) {
    damaged(file, "its header does not fit in it");
  }
  const auto header = map_file(file, kLengthBytes, static_cast<Index>(length));
  return {reinterpret_cast<const char*>(header.get()), length};
}

bool are_counts(const Json& list) {
  return list.is_array() && std::ranges::all_of(list, &Json::is_number_unsigned);
}

// The format allows no gap, overlap or tail, which is how a shifted or doubled download shows.
void check_coverage(const Path& file, std::vector<std::array<Index, 2>> spans, Index data_size) {
  std::ranges::sort(spans);
  Index covered = 0;
  for (const auto [begin, end] : spans) {
    if (begin != covered) damaged(file, "its tensors overlap or leave a gap");
    covered = end;
  }
  if (covered != data_size)
    damaged(file, std::format("it has {} bytes after its last tensor", data_size - covered));
}

}  // namespace

SafetensorsFile::SafetensorsFile(Path file) : path_(std::move(file)) {
  const Index file_size = size_of_file(path_);
  const std::string text = read_header(path_, file_size);
  const Index data_start = kLengthBytes + std::ssize(text);
  if (!text.starts_with('{')) damaged(path_, "its header is not a table of tensors");
  const Json header = parse_json(text, std::format("The header of {}", path_.string()));

  std::vector<std::array<Index, 2>> spans;
  for (const auto& [name, entry] : header.items()) {
    try {
      if (name == "__metadata__") {
        if (!entry.is_null()) entry.get_to(metadata_);
        continue;
      }
      const auto code = entry.at("dtype").get<std::string>();
      const auto* known = std::ranges::find(kCodes, code, &Code::text);
      if (known == kCodes.end()) refuse_element_type(path_, name, code);
      if (!are_counts(entry.at("shape")) || !are_counts(entry.at("data_offsets"))) {
        damaged(path_,
                std::format("the shape and offsets of tensor {} are not lists of whole numbers", name));
      }
      const TensorType type{known->encoding.held, entry.at("shape").get<Shape>()};
      const auto [begin, end] = entry.at("data_offsets").get<std::array<Index, 2>>();
      if (begin < 0 || end < begin || end - begin != checked_bytes(type)) {
        damaged(path_, std::format("the size of tensor {} does not match its shape", name));
      }
      if (end > file_size - data_start) damaged(path_, std::format("it ends before tensor {} does", name));
      types_.emplace(name, TensorType{known->encoding.presented(), type.shape});
      places_[name] = {data_start + begin, known->encoding};
      spans.push_back({begin, end});
    } catch (const Json::exception&) {
      damaged(path_, std::format("the entry for {} is malformed", name));
    }
  }
  check_coverage(path_, std::move(spans), file_size - data_start);
}

Array SafetensorsFile::read(const std::string& name) const {
  const auto found = types_.find(name);
  if (found == types_.end()) fail<InputError>("{} has no tensor named {}.", path_.string(), name);
  const auto& [offset, encoding] = places_.at(name);
  return encoding.decode(map_array(path_, offset, {encoding.held, found->second.shape}));
}

Arrays SafetensorsFile::read_all() const {
  Arrays arrays;
  for (const auto& [name, type] : types_) arrays.emplace(name, read(name));
  return arrays;
}

void write_safetensors(const Path& file, const TensorTypes& types,
                       const std::function<Array(const std::string&)>& fetch, const Metadata& metadata) {
  // Widest elements first, which aligns every tensor without gaps.
  std::vector<std::pair<std::string, TensorType>> order(types.begin(), types.end());
  std::ranges::stable_sort(order, std::greater{},
                           [](const auto& entry) { return size_of(entry.second.dtype); });

  Json header = Json::object();
  if (!metadata.empty()) header["__metadata__"] = metadata;
  for (Index offset = 0; const auto& [name, type] : order) {
    header[name] = {{"dtype", code_of(type.dtype)},
                    {"shape", type.shape},
                    {"data_offsets", {offset, offset + type.bytes()}}};
    offset += type.bytes();
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), kLengthBytes), ' ');

  AtomicFile out(file);
  const std::uint64_t length = text.size();
  out.write(std::as_bytes(std::span(&length, 1)));
  out.write(text);
  for (const auto& [name, type] : order) {
    const Array array = fetch(name);
    if (array.type() != type)
      fail("Tensor {} is {}, not {}.", name, to_string(array.type()), to_string(type));
    out.write(array.bytes());
  }
  out.commit();
}

void write_safetensors(const Path& file, const Arrays& arrays, const Metadata& metadata) {
  TensorTypes types;
  for (const auto& [name, array] : arrays) types.emplace(name, array.type());
  write_safetensors(file, types, [&](const std::string& name) { return arrays.at(name); }, metadata);
}

}  // namespace brume
