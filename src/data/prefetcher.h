#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/shape.h"

namespace brume {

// Hands out make(first), make(first + 1), ..., make(end - 1) in order, while worker threads make up to
// `depth` items ahead. Destruction waits only for the items that are being made.
template <class T>
class Prefetcher {
 public:
  Prefetcher(Index first, Index end, int workers, Index depth, std::function<T(Index)> make)
      : make_(std::move(make)), next_(first), end_(end) {
    for (Index i = 0; i < std::max<Index>(depth, 1) && next_ < end_; ++i) request_one();
    for (int i = 0; i < std::max(workers, 1); ++i)
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher() {
    for (std::jthread& worker : workers_) worker.request_stop();  // all of them, before waiting for any
  }

  // Throws whatever making this item threw; later items still follow. For one thread at a time.
  T next() {
    if (results_.empty()) fail("A prefetcher was read past its end.");
    std::future<T> result = std::move(results_.front());
    results_.pop_front();
    result.wait();
    if (next_ < end_) request_one();
    return result.get();
  }

 private:
  void request_one() {
    std::packaged_task<T()> task([this, index = next_++] { return make_(index); });
    results_.push_back(task.get_future());
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(task));
    requested_.notify_one();
  }

  void work(const std::stop_token& stop) {
    while (true) {
      std::unique_lock lock(mutex_);
      requested_.wait(lock, stop, [this] { return !waiting_.empty(); });
      if (stop.stop_requested()) return;
      std::packaged_task<T()> task = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      task();
    }
  }

  std::function<T(Index)> make_;
  Index next_;
  Index end_;
  std::deque<std::future<T>> results_;
  std::mutex mutex_;  // guards waiting_
  std::condition_variable_any requested_;
  std::deque<std::packaged_task<T()>> waiting_;
  std::vector<std::jthread> workers_;  // last, so that they stop before the rest goes
};

}  // namespace brume
