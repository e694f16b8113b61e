#include "formats/orbax/zarr_array.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/model_config.h"
#include "base/shards.h"
#include "base/stored_elements.h"
#include "formats/records/compression.h"

namespace brume::orbax {
namespace {

constexpr Index kPieceBytes = Index{4} << 20;  // read at once
constexpr Index kMostChunks = 1 << 16;

}  // namespace

// Its bytes, from first to last.
class ZarrArray::Chunk {
 public:
  Chunk(const Database::Value& value, bool is_packed) : value_(&value) {
    if (is_packed) unpacker_.emplace(Compression::Zstd, [this] { return next_stored(); });
  }

  [[nodiscard]] Index position() const { return position_; }

  // Whether there were so many. `from` is not before position().
  [[nodiscard]] bool read(Index from, std::span<std::byte> into) {
    while (!into.empty()) {
      if (ready_.empty()) ready_ = unpacker_ ? unpacker_->next() : next_stored();
      if (ready_.empty()) return false;
      const bool skips = position_ < from;
      const Index count = std::min(std::ssize(ready_), skips ? from - position_ : std::ssize(into));
      if (!skips) {
        std::memcpy(into.data(), ready_.data(), count);
        into = into.subspan(count);
      }
      ready_.remove_prefix(count);
      position_ += count;
    }
    return true;
  }

 private:
  std::string_view next_stored() {
    stored_ = value_->read(taken_, kPieceBytes);
    taken_ += std::ssize(stored_);
    return stored_;
  }

  const Database::Value* value_;
  std::optional<Unpacker> unpacker_;
  std::string stored_;
  std::string_view ready_;
  Index taken_ = 0;
  Index position_ = 0;
};

ZarrArray::ZarrArray(std::shared_ptr<const Database> database, std::string name)
    : database_(std::move(database)), name_(std::move(name)) {
  const std::string key = name_ + std::string(kHeader);
  const ModelConfig header(database_->values().at(key).read(0, ModelConfig::kLargestFile),
                           join_address(database_->folder(), key));
  header.require(
      {{"order", R"("C")"}, {"filters", "null"}, {"fill_value", "0"}, {"dimension_separator", R"(".")"}});
  constexpr std::array kTypes{DType::F32, DType::F16, DType::BF16};
  type_.dtype =
      kTypes.at(header.choice("dtype", 0, std::to_array<std::string_view>({"<f4", "<f2", "bfloat16"})));
  type_.shape = header.integers("shape", {});
  chunk_ = header.integers("chunks", {});
  is_packed_ = header.has("compressor");
  if (is_packed_ && parse_json(header.text(), key).flatten().value("/compressor/id", Json()) != "zstd")
    header.refuse("compressor", "Brume reads only zstd");
  const auto divides = [](auto sizes) { return std::get<0>(sizes) % std::get<1>(sizes) == 0; };
  if (type_.shape.empty() || chunk_.size() != type_.shape.size() || checked_bytes(type_) < 0 ||
      !std::ranges::all_of(std::views::zip(type_.shape, chunk_), divides) ||
      type_.size() / element_count(chunk_) > kMostChunks)
    header.refuse("chunks",
                  std::format("they must divide its shape into at most {} equal parts", kMostChunks));
}

ZarrArray::~ZarrArray() = default;

// The rows lie within one chunk's, or are all of them.
Array ZarrArray::rows(Index first, Index count, Chunks& open) const {
  Shape shape = type_.shape;
  shape.front() = count;
  Shape part = chunk_;
  part.front() = std::min(count, part.front());
  const Array result(type_.dtype, shape);
  const Array piece = part == shape ? result : Array(type_.dtype, part);
  const Index skipped = first % chunk_.front() * (std::ssize(piece.bytes()) / part.front());
  for (Index number = 0; number < result.size() / piece.size(); ++number) {
    Shape origin(shape.size());
    std::string key;
    for (Index rest = number, axis = std::ssize(shape) - 1; axis >= 0; --axis) {
      const Index parts = shape[axis] / part[axis];
      origin[axis] = rest % parts * part[axis];
      rest /= parts;
      key.insert(0, axis > 0 ? std::format(".{}", origin[axis] / chunk_[axis])
                             : std::format("{}/{}", name_, (first + origin[0]) / chunk_[0]));
    }
    const auto value = database_->values().find(key);
    if (value == database_->values().end()) continue;  // a chunk of zeros need not be stored
    std::unique_ptr<Chunk>& chunk = open[key];
    if (!chunk || chunk->position() > skipped) chunk = std::make_unique<Chunk>(value->second, is_packed_);
    if (!chunk->read(skipped, piece.bytes()))
      fail<InputError>(
          "The checkpoint {} is damaged: its {} cannot be unpacked. Copy the whole folder again, or name an "
          "earlier step.",
          database_->folder(), key);
    if (chunk->position() == TensorType{type_.dtype, chunk_}.bytes()) open.erase(key);
    if (part != shape) paste(piece, result, origin);
  }
  return result;
}

Array ZarrArray::whole() const {
  Chunks open;
  return rows(0, type_.shape.front(), open);
}

Array ZarrArray::row(Index number) {
  const std::scoped_lock lock(mutex_);
  if (number != last_row_) last_ = rows(number, 1, half_read_).row(0);
  last_row_ = number;
  return last_;
}

}  // namespace brume::orbax
