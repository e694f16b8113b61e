#include "jobs/checkpoint_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <limits>
#include <utility>

#include "base/finite.h"
#include "base/log.h"
#include "base/phase.h"
#include "base/safetensors.h"
#include "storage/local_copies.h"

namespace brume {
namespace {

namespace fs = std::filesystem;

std::string key_of(Index steps, Index host) { return std::format("checkpoint/{}/{}", steps, host); }

FileChecksum checksum_of_new(const Path& file) {
  FileChecksum checksum = checksum_of_file(file);
  if (checksum.bytes != size_of_file(file)) fail("Cannot read {} back.", file.string());
  return checksum;
}

}  // namespace

void require_finite(const std::string& buffer, const Array& values) {
  if (!is_finite(values))
    fail<DivergedError>("Training diverged: {} is not finite, so it was not saved. Lower learning_rate.",
                        buffer);
}

CheckpointWriter::CheckpointWriter(const RunFolder& run, Cluster& cluster, Engine& engine,
                                   std::function<Index()> spare)
    : run_(&run), cluster_(&cluster), engine_(&engine), spare_(std::move(spare)) {}

void CheckpointWriter::start(const Provenance& provenance, const TensorTypes& state,
                             const AddFiles& add_files) {
  wait();
  cluster_->barrier();  // so that pruning after the last one cannot meet this one's files
  written_.clear();
  Loans loans;
  const Index spare = spare_();
  Index copied = 0;
  for (Index turn = 0; const auto& [buffer, type] : state) {
    for (Loan& loan : engine_->lend(buffer, turn++)) {
      unwritten_ += loan.type.bytes();
      if (loan.is_copy) copied += loan.type.bytes();
      const std::string name = PartName{buffer, loan.origin}.text();
      loans[name] = std::move(loan);
    }
    if (copied <= spare) continue;
    explained(provenance.steps, [&] { write_tensors(provenance.steps, std::exchange(loans, {})); });
    copied = 0;
  }
  saving_ = std::async(std::launch::async, [this, provenance, add_files, loans = std::move(loans)] mutable {
    explained(provenance.steps, [&] {
      write_tensors(provenance.steps, std::move(loans));
      if (cluster_->leads()) {
        complete(provenance, add_files);
      } else {
        cluster_->put(key_of(provenance.steps, cluster_->rank()), to_text(written_));
      }
    });
  });
}

void CheckpointWriter::make_room() {
  std::unique_lock lock(mutex_);
  shrunk_.wait(lock, [&] { return unwritten_ == 0 || unwritten_ <= spare_(); });
  lock.unlock();
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) wait();
}

void CheckpointWriter::wait() {
  if (saving_.valid()) saving_.get();
}

void CheckpointWriter::forget(Index bytes) {
  const std::scoped_lock lock(mutex_);
  unwritten_ -= std::min(bytes, unwritten_);
  shrunk_.notify_all();
}

void CheckpointWriter::write_tensors(Index steps, Loans loans) {
  TensorTypes types;
  for (const auto& [name, loan] : loans) types[name] = loan.type;
  Index last_bytes = 0;
  const auto fetch = [&](const std::string& name) {
    forget(std::exchange(last_bytes, types.at(name).bytes()));
    note_progress();
    const Array values = loans.extract(name).mapped().get();
    require_finite(name, values);
    return values;
  };
  add_file(steps, state_file(cluster_->rank(), std::ssize(written_)), [&](const Path& file) {
    write_safetensors(file, types, fetch);
    forget(last_bytes);
  });
}

void CheckpointWriter::add_file(Index steps, const std::string& name,
                                const std::function<void(const Path&)>& make) {
  run_->storage().produce(run_->unfinished_checkpoint(steps) / name, [&](const Path& file) {
    make(file);
    written_[name] = checksum_of_new(file);
    run_->check_ownership();
  });
}

void CheckpointWriter::complete(const Provenance& provenance, const AddFiles& add_files) {
  const Index steps = provenance.steps;
  const Storage& storage = run_->storage();
  const Path unfinished = run_->unfinished_checkpoint(steps);
  const bool remote = run_->is_in_bucket();
  std::optional<ScratchFolder> scratch;
  const Path folder = remote ? scratch.emplace().path() : unfinished;
  add_files(folder);
  if (!provenance.data_position.empty()) write_file(folder / kPositionFile, provenance.data_position);
  provenance.write(folder);
  std::vector<std::string> added;
  for (const FileInfo& file : storage.list(folder))
    if (const std::string name = Path(file.address).filename(); !is_state_file(name)) added.push_back(name);
  for (const std::string& name : added) written_[name] = checksum_of_new(folder / name);
  for (Index host = 1; host < cluster_->count(); ++host) {
    const std::string report = cluster_->get(key_of(steps, host), std::nullopt).value();
    std::optional<Checksums> theirs = parse_checksums(report);
    if (!theirs) fail("Host {}: {}", host, report);
    written_.merge(*theirs);
  }
  write_file(folder / kChecksumsFile, to_text(written_));
  run_->secure_records();

  if (remote) {  // where the last file makes it a checkpoint
    std::erase(added, kProvenanceFile);
    added.insert(added.end(), {kChecksumsFile, kProvenanceFile});
    for (const std::string& name : added)
      storage.write(unfinished / name, read_file(folder / name, std::numeric_limits<Index>::max()));
  } else {
    fs::rename(unfinished, run_->checkpoint(steps));
    fsync(Descriptor(unfinished.parent_path(), O_RDONLY).number());
  }
  log::info("Saved {}", run_->checkpoint(steps).string());
  run_->keep_checkpoints(provenance.options.keep_checkpoints.value_or(std::numeric_limits<Index>::max()),
                         provenance.best.transform([](const BestLoss& best) { return best.steps; }));
}

void CheckpointWriter::explained(Index steps, const std::function<void()>& work) try {
  work();
} catch (const std::exception& problem) {
  forget(std::numeric_limits<Index>::max());
  const Path unfinished = run_->unfinished_checkpoint(steps);
  if (!cluster_->leads()) cluster_->put(key_of(steps, cluster_->rank()), problem.what());
  // Frees the disk, unless other hosts are writing there.
  if (std::error_code ignored; cluster_->count() == 1 && !run_->is_in_bucket())
    fs::remove_all(unfinished, ignored);
  if (dynamic_cast<const DivergedError*>(&problem) != nullptr) throw;
  fail(
      "Saving the checkpoint after {} steps failed. {}\nWhat was saved before is intact. Once this is "
      "mended, the same command continues from there.",
      steps, problem.what());
}

}  // namespace brume
