#pragma once

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "engine/native/pages.h"

namespace brume::native {

// The scratch memory that all programs share. It is as large as the largest living one needs.
class Arena {
 public:
  void add_user(Index bytes) {
    needs_.insert(bytes);
    resize();
  }
  void remove_user(Index bytes) {
    needs_.extract(bytes);
    resize();
  }

  // For a program that touches so many bytes.
  [[nodiscard]] std::byte* start(Index bytes) {
    if (!memory_) memory_ = allocate_pages(bytes_);
    touched_ = std::max(touched_, bytes);
    return memory_.get();
  }

  void release() {
    memory_.reset();
    touched_ = 0;
  }

  [[nodiscard]] Index touched() const { return touched_; }

 private:
  void resize() {
    const Index wanted = needs_.empty() ? 0 : *needs_.rbegin();
    if (std::exchange(bytes_, wanted) != wanted) release();
  }

  std::multiset<Index> needs_;
  Index bytes_ = 0;
  Index touched_ = 0;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace brume::native
