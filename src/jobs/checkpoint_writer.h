#pragma once

#include <condition_variable>
#include <future>
#include <mutex>

#include "cluster/cluster.h"
#include "engine/engine.h"
#include "jobs/checkpoint_format.h"
#include "jobs/provenance.h"
#include "jobs/run_folder.h"

namespace brume {

// A DivergedError keeps values that are not finite out of every file.
void require_finite(const std::string& buffer, const Array& values);

// Writes checkpoints while training goes on, one at a time. Every host makes the same calls, and writes its
// own parts. The first host then completes the checkpoint in one step, and prunes older ones but that with
// the best loss.
class CheckpointWriter {
 public:
  using AddFiles = std::function<void(const Path& folder)>;

  // `spare` gives the bytes of the host's memory that may hold values until they are written.
  CheckpointWriter(const RunFolder& run, Cluster& cluster, Engine& engine, std::function<Index()> spare);

  // Saves the buffers `state` as they are now. `add_files` is called on the first host, from another thread.
  void start(const Provenance& provenance, const TensorTypes& state, const AddFiles& add_files);

  // Call before the buffers change: it waits until copies of what is still unwritten would fit. These two
  // throw what has made a save fail.
  void make_room();
  void wait();

 private:
  using Loans = std::map<std::string, Loan>;  // by their PartName

  void write_tensors(Index steps, Loans loans);
  void add_file(Index steps, const std::string& name, const std::function<void(const Path&)>& make);
  void complete(const Provenance& provenance, const AddFiles& add_files);
  void explained(Index steps, const std::function<void()>& work);
  void forget(Index bytes);

  const RunFolder* run_;
  Cluster* cluster_;
  Engine* engine_;
  std::function<Index()> spare_;
  Checksums written_;  // by this host, of the current checkpoint

  std::mutex mutex_;
  std::condition_variable shrunk_;
  Index unwritten_ = 0;       // bytes
  std::future<void> saving_;  // last, since it waits for a thread that uses the rest
};

}  // namespace brume
