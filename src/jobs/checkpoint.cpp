#include "jobs/checkpoint.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/log.h"
#include "base/phase.h"
#include "base/shards.h"
#include "cluster/cluster.h"
#include "jobs/save_policy.h"
#include "storage/local_copies.h"

namespace brume {
namespace {

constexpr Index kLargestList = 64 << 20;

// They decide which tensors a run has, or where those came from.
constexpr auto kFixedKeys =
    std::to_array<std::string_view>({"pretrained_model_name_or_path", "unet_checkpoint", "text_encoder",
                                     "text_encoder_2", "train_text_encoder", "weights_dtype", "optimizer"});

[[noreturn]] void cannot_resume(const Path& folder, std::string_view why) {
  fail<InputError>(
      "Cannot resume from {}: {}. Restore the options in its brume.yml, or start a new run with another "
      "run_name.",
      folder.string(), why);
}

}  // namespace

std::string result_prefix(const Options& options) {
  return std::string(options.ema_decay ? Optimizer::kAveragePrefix : "");
}

Checkpoint::Checkpoint(Path folder, Storage storage)
    : folder_(std::move(folder)), storage_(std::move(storage)) {
  const std::optional<FileInfo> list = storage_.find(folder_ / kChecksumsFile);
  if (!list) damaged(std::format("{} is missing", kChecksumsFile));
  checksums_ = parse_checksums(storage_.read(*list, kLargestList)).value_or(Checksums{});
  if (!checksums_.contains(kProvenanceFile) || !checksums_.contains(state_file(0, 0)))
    damaged(std::format("{} cannot be read", kChecksumsFile));
  for (const std::string& name : std::views::keys(checksums_))
    if (!name.ends_with(".safetensors")) std::ignore = fetch(name, /*verifies=*/true);
  provenance_ = Provenance::read(folder_, storage_).value();
}

void Checkpoint::damaged(std::string_view how) const {
  fail<DamageError>("The checkpoint {} is damaged: {}.", folder_.string(), how);
}

Path Checkpoint::fetch(const std::string& name, bool verifies) const {
  const FileChecksum& expected = checksums_.at(name);
  const std::optional<FileInfo> found = storage_.find(folder_ / name);
  if (!found) damaged(name + " is missing");
  if (found->size != expected.bytes)
    damaged(std::format("{} has {} bytes instead of {}", name, found->size, expected.bytes));
  if (scratch_) download(*storage_.open(*found), scratch_->path() / name);
  const Path file = scratch_ ? scratch_->path() / name : storage_.fetch(*found);
  if (verifies && checksum_of_file(file) != expected) damaged(name + " does not match its checksum");
  return file;
}

Checkpoint::Contents Checkpoint::open_tensors(Index host, Index hosts) const {
  Contents contents;
  for (Index number = 0; const std::string& file_name : std::views::keys(checksums_)) {
    if (!is_state_file(file_name)) continue;
    const Path path = fetch(file_name, number++ % hosts == host);
    std::shared_ptr<const SafetensorsFile> file;
    try {
      file = std::make_shared<const SafetensorsFile>(path);
    } catch (const InputError&) {  // before the host whose share it is could say so
      std::ignore = fetch(file_name, /*verifies=*/true);
      throw;
    }
    for (const auto& [name, type] : file->types()) {
      auto [buffer, origin] = PartName::parse(name);
      origin.resize(type.shape.size());
      TensorType& whole = contents.types.try_emplace(buffer, type).first->second;
      if (whole.dtype != type.dtype || whole.shape.size() != type.shape.size() ||
          std::ranges::any_of(origin, [](Index start) { return start < 0 || start > (Index{1} << 31); }))
        damaged(std::format("the parts of {} do not fit together", buffer));
      for (auto [end, start, size] : std::views::zip(whole.shape, origin, type.shape))
        end = std::max(end, start + size);
      contents.parts.emplace(buffer, Part{file, name, origin});
    }
  }
  return contents;
}

const Checkpoint::Contents& Checkpoint::contents() const {
  if (!contents_) contents_ = open_tensors(0, 1);
  return *contents_;
}

Array Checkpoint::read(const std::string& buffer) const {
  const auto [first, end] = contents().parts.equal_range(buffer);
  if (first == end) fail<InputError>("The checkpoint {} has no {}.", folder_.string(), buffer);
  const TensorType& type = contents().types.at(buffer);
  if (const Part& part = first->second; part.file->types().at(part.name) == type)
    return part.file->read(part.name);
  const Array whole(type.dtype, type.shape);
  for (const Part& part : std::ranges::subrange(first, end) | std::views::values)
    paste(part.file->read(part.name), whole, part.origin);
  return whole;
}

std::optional<Checkpoint> Checkpoint::newest(const RunFolder& run, Cluster& cluster, bool one_reader) {
  const bool remote = run.is_in_bucket();
  while (true) {
    const std::vector<Index> all = cluster.leads() ? run.checkpoints() : std::vector<Index>{};
    const std::string chosen = cluster.gather(all.empty() ? "" : std::to_string(all.back())).front();
    if (chosen.empty()) return std::nullopt;
    const Index steps = std::stoll(chosen);
    enter_phase("checking checkpoint " + chosen);
    std::optional<Checkpoint> checkpoint;
    std::string damage;
    try {
      checkpoint.emplace(run.checkpoint(steps), run.storage());
      checkpoint->one_reader_ = one_reader;
      if (remote) checkpoint->scratch_ = std::make_shared<ScratchFolder>();
      if (cluster.leads() || !one_reader)
        checkpoint->contents_ = remote || one_reader
                                    ? checkpoint->open_tensors(0, 1)
                                    : checkpoint->open_tensors(cluster.rank(), cluster.count());
    } catch (const DamageError& problem) {
      damage = problem.what();
    }
    damage = std::ranges::max(cluster.gather(damage));
    if (damage.empty()) return checkpoint;
    if (!cluster.leads()) continue;
    log::warn("{} It is set aside, and {}.", damage,
              all.size() > 1 ? "the one before it is used" : "the run starts over, since it has no other");
    run.set_aside(steps);
  }
}

void Checkpoint::check_resumable(const Provenance& now) const {
  const bool same_average = now.options.ema_decay.has_value() == provenance_.options.ema_decay.has_value();
  for (const std::string& change : provenance_.changes(now)) {
    const std::string key = change.substr(0, change.find(' '));
    if (std::ranges::contains(kFixedKeys, key) || key.starts_with("lora") || key.starts_with("lightning") ||
        (key == "ema_decay" && !same_average))
      cannot_resume(folder_, change);
  }
}

void Checkpoint::report_changes(const Provenance& now) const {
  for (const std::string& change : provenance_.changes(now))
    log::warn("The run continues with other options: {}.", change);
  if (now.samples != provenance_.samples && std::min(now.samples, provenance_.samples) > 0)
    log::warn("The dataset had {} samples and now has {}, so their order changes.", provenance_.samples,
              now.samples);
}

void Checkpoint::load_result(Engine& engine, const Family& family) const {
  for (const Component& component : family.components()) {
    if (!component.trains()) continue;
    for (const Parameter& parameter : component.parameters.all())
      parameter.write(engine, read(result_prefix(provenance_.options) + parameter.buffer.name));
  }
}

void Checkpoint::restore(Optimizer& optimizer, Cluster& cluster) const {
  const bool is_whole = provenance_.options.save_optimizer;
  const TensorTypes types = checkpoint_buffers(optimizer, is_whole);
  const bool reads = cluster.leads() || !one_reader_;
  if (reads && contents().types != types) cannot_resume(folder_, "its tensors are not those of this model");
  const auto read_on_all_hosts = [&](const std::string& name) {
    note_progress();
    const Array values = reads ? read(name) : Array(types.at(name).dtype, types.at(name).shape);
    if (one_reader_) cluster.broadcast(values.bytes());
    return values;
  };
  if (!is_whole)
    log::warn("{} was saved with save_optimizer=false, so the optimiser starts afresh.", folder_.string());
  is_whole ? optimizer.resume(read_on_all_hosts) : optimizer.start_from(read_on_all_hosts);
}

}  // namespace brume
