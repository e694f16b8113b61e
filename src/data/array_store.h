#pragma once

#include "base/array.h"
#include "base/files.h"

namespace brume {

// Rows of one type in a nameless scratch file, so that cached encodings take disk rather than memory and
// vanish however the program ends. Many threads may put and get, though not the same row at once.
class ArrayStore {
 public:
  ArrayStore(const Path& folder, TensorType row);  // makes the folder
  ArrayStore(const ArrayStore&) = delete;
  ArrayStore& operator=(const ArrayStore&) = delete;
  ~ArrayStore();

  void put(Index index, const Array& row);
  [[nodiscard]] Array get(Index index) const;  // of a row that was put

 private:
  Path folder_;
  TensorType row_;
  int file_ = -1;
};

}  // namespace brume
