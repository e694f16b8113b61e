#include "jobs/checkpoint.h"

#include <limits>

#include "base/error.h"
#include "base/log.h"
#include "storage/local_copies.h"

namespace brume {
namespace {

constexpr auto kTensors = "state.safetensors";

[[noreturn]] void cannot_resume(const Path& folder, std::string_view why) {
  fail<InputError>(
      "Cannot resume from {}: {}. Restore the options in its brume.yml, or start a new run with another "
      "run_name.",
      folder.string(), why);
}

// What `read` gives. Damage that it finds is blamed on the checkpoint.
auto reading(const Path& folder, const auto& read) try { return read(); } catch (const AccessError&) {
  throw;
} catch (const InputError& problem) {
  fail<InputError>("The checkpoint {} cannot be read. {}\nMove it away to use the one before it.",
                   folder.string(), problem.what());
}

}  // namespace

std::string result_prefix(const Options& options) {
  return std::string(options.ema_decay ? Optimizer::kAveragePrefix : "");
}

Checkpoint::Checkpoint(Path folder, Storage storage)
    : folder_(std::move(folder)), storage_(std::move(storage)) {
  if (!is_remote(folder_.native())) std::ignore = tensors();
  provenance_ = reading(folder_, [&] {
    const std::optional<Provenance> provenance = Provenance::read(folder_, storage_);
    if (!provenance) fail<InputError>("{} is missing.", kProvenanceFile);
    return *provenance;
  });
}

const SafetensorsFile& Checkpoint::tensors() const {
  if (!tensors_)
    tensors_.emplace(reading(folder_, [&] { return SafetensorsFile(storage_.fetch(folder_ / kTensors)); }));
  return *tensors_;
}

std::optional<Checkpoint> Checkpoint::newest(const RunFolder& run) {
  const std::vector<Index> steps = run.checkpoints();
  if (steps.empty()) return std::nullopt;
  return Checkpoint(run.checkpoint(steps.back()), run.storage());
}

void Checkpoint::save(const RunFolder& run, const Provenance& provenance, Engine& engine,
                      const TensorTypes& state, const std::function<void(const Path& folder)>& add_files) {
  const auto fill = [&](const Path& folder) {
    write_safetensors(folder / kTensors, state, [&](const std::string& name) { return engine.read(name); });
    add_files(folder);
    if (!provenance.data_position.empty()) write_file(folder / kPositionFile, provenance.data_position);
    provenance.write(folder);
  };
  run.publish(run.checkpoint(provenance.steps), [&](const Path& folder) { write_folder(folder, fill); });
  log::info("Saved {}", run.checkpoint(provenance.steps).string());
  run.keep_checkpoints(provenance.options.keep_checkpoints.value_or(std::numeric_limits<Index>::max()),
                       provenance.best.transform([](const BestLoss& best) { return best.steps; }));
}

void Checkpoint::check_resumable(const Provenance& now) const {
  const bool same_average = now.options.ema_decay.has_value() == provenance_.options.ema_decay.has_value();
  for (const std::string& change : provenance_.changes(now)) {
    const std::string key = change.substr(0, change.find(' '));
    if (key == "pretrained_model_name_or_path" || key == "weights_dtype" || key == "train_text_encoder" ||
        key.starts_with("lora") || key.starts_with("lightning") || key == "unet_checkpoint" ||
        (key == "ema_decay" && !same_average))
      cannot_resume(folder_, change);
    log::warn("The run continues with other options: {}.", change);
  }
  if (now.samples != provenance_.samples && std::min(now.samples, provenance_.samples) > 0)
    log::warn("The dataset had {} samples and now has {}, so their order changes.", provenance_.samples,
              now.samples);
}

void Checkpoint::load_result(Engine& engine, const Family& family) const {
  for (const Component& component : family.components()) {
    if (!component.trains()) continue;
    for (const Parameter& parameter : component.parameters.all())
      parameter.write(engine, tensors().read(result_prefix(provenance_.options) + parameter.buffer.name));
  }
}

void Checkpoint::restore(Optimizer& optimizer) const {
  const auto restore_from = [&](const SafetensorsFile& file) {
    if (file.types() != optimizer.state()) cannot_resume(folder_, "its tensors are not those of this model");
    optimizer.resume([&](const std::string& name) { return file.read(name); });
  };
  if (tensors_) {
    restore_from(*tensors_);
    return;
  }
  const ScratchFolder scratch;  // it is needed only once, so it stays out of the cache
  restore_from(reading(folder_, [&] {
    download(*storage_.open(storage_.require(folder_ / kTensors)), scratch.path() / kTensors);
    return SafetensorsFile(scratch.path() / kTensors);
  }));
}

}  // namespace brume
