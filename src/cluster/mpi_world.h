#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <span>
#include <thread>

#include "base/shape.h"

namespace brume::cluster {

// Open MPI, and the one thread that calls it.
class MpiWorld {
 public:
  MpiWorld();
  MpiWorld(const MpiWorld&) = delete;
  MpiWorld& operator=(const MpiWorld&) = delete;
  ~MpiWorld();  // drops what is unfinished

  [[nodiscard]] std::future<void> submit(std::function<void()> work);  // which is done in order

  // These are for such work. Sizes are below 2 GiB.
  void initialize(Index rank, Index count);  // an InputError if MPI counts otherwise
  void finalize();
  void broadcast(std::span<std::byte> bytes);

  // Both cut their bytes into equal parts, one for each host.
  void all_to_all(std::span<const std::byte> sent, std::span<std::byte> received);
  void all_gather(std::span<std::byte> bytes);  // of which this host's part is filled

 private:
  class Library;

  void serve(const std::stop_token& stop);

  std::unique_ptr<Library> library_;  // between initialize() and finalize()
  Index count_ = 1;
  std::stop_token stop_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<std::packaged_task<void()>> queue_;
  std::jthread thread_;  // last, since it uses the rest
};

}  // namespace brume::cluster
