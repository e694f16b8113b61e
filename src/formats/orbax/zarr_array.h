#pragma once

#include <mutex>

#include "base/array.h"
#include "formats/orbax/ocdbt.h"

namespace brume::orbax {

// An array in Zarr's second format: a grid of compressed chunks, which were the devices' shards.
class ZarrArray {
 public:
  static constexpr std::string_view kHeader = "/.zarray";  // follows its name among the database's keys

  ZarrArray(std::shared_ptr<const Database> database, std::string name);  // an InputError names a bad header
  ZarrArray(const ZarrArray&) = delete;
  ZarrArray& operator=(const ZarrArray&) = delete;
  ~ZarrArray();

  [[nodiscard]] const TensorType& type() const { return type_; }
  [[nodiscard]] Array whole() const;

  // One layer of a stack, which may be gigabytes. Rows that are read in order are unpacked only once.
  [[nodiscard]] Array row(Index number);

 private:
  class Chunk;
  using Chunks = std::map<std::string, std::unique_ptr<Chunk>>;

  [[nodiscard]] Array rows(Index first, Index count, Chunks& open) const;

  std::shared_ptr<const Database> database_;
  std::string name_;
  TensorType type_;
  Shape chunk_;
  bool is_packed_ = false;

  std::mutex mutex_;  // for the rest
  Chunks half_read_;
  Index last_row_ = -1;  // which a fused weight's pieces each ask for
  Array last_;
};

}  // namespace brume::orbax
