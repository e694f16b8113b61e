#include "jobs/saver.h"

#include "base/log.h"
#include "base/phase.h"
#include "data/stream_position.h"
#include "jobs/checkpoint.h"
#include "jobs/host_rows.h"

namespace brume {
namespace {

// A LoRA is small, so one from every save stays, whatever becomes of the checkpoints.
std::string kept_lora(Index steps) { return std::format("loras/step-{}.safetensors", steps); }

}  // namespace

Saver::Saver(const RunFolder& run, Cluster& cluster, Engine& engine, const Family& family,
             std::function<Index()> spare_memory)
    : run_(&run),
      cluster_(&cluster),
      engine_(&engine),
      family_(&family),
      writer_(run, cluster, engine, std::move(spare_memory)) {}

// A buffer that spans hosts is read by all of them together, so the first tells the others what it reads.
void Saver::on_first_host(const std::function<void(const BufferReader&)>& work) {
  const bool together = engine_->share().in_one_program;
  if (!cluster_->leads()) {
    for (std::string buffer; !(buffer = cluster_->gather({}).front()).empty();)
      std::ignore = engine_->read(buffer);
    return;
  }
  work([&](const std::string& buffer) {
    if (together) std::ignore = cluster_->gather(buffer);
    note_progress();
    const Array values = engine_->read(buffer);
    require_finite(buffer, values);
    return values;
  });
  cluster_->barrier();
}

std::optional<Lora> Saver::read_lora(const std::string& prefix) {
  std::optional<Lora> lora;
  if (family_->options().trains_lora())
    on_first_host([&](const BufferReader& read) {
      lora = family_->trained_lora([&](const std::string& buffer) { return read(prefix + buffer); });
    });
  return lora;
}

void Saver::write_own_lora(const Path& file, const Lora& lora) const {
  write_lora(file, lora, LoraLayout::Everywhere, {}, family_->shapes());
}

void Saver::publish_lora(const std::string& name, const Lora& lora) const {
  run_->publish(run_->path() / name, [&](const Path& file) { write_own_lora(file, lora); });
}

void Saver::start_checkpoint(Provenance provenance, const TensorTypes& state) {
  enter_phase(std::format("saving checkpoint {}", provenance.steps));
  provenance.data_position =
      join_positions(gather_parts(*cluster_, engine_->share(), provenance.data_position));
  writer_.start(provenance, state,
                [this, steps = provenance.steps,
                 lora = read_lora(result_prefix(provenance.options))](const Path& folder) {
                  if (!lora) return;
                  publish_lora(kept_lora(steps), *lora);
                  write_own_lora(folder / kLoraFile, *lora);
                });
}

void Saver::wait() {
  writer_.wait();
  cluster_->barrier();
}

void Saver::save_result(const Provenance& provenance, Index steps) {
  enter_phase("saving the result");
  const std::optional<Lora> lora = read_lora("");
  on_first_host([&](const BufferReader& read) {
    if (lora)
      for (const std::string& name : {kept_lora(steps), std::string(kLoraFile)}) publish_lora(name, *lora);
    const auto fill = [&](const Path& folder) {
      if (lora) {
        write_own_lora(folder / kLoraFile, *lora);
      } else {
        write_model_folder(family_->trained_model(read), folder);
      }
      provenance.write(folder);
    };
    run_->publish(run_->model(), [&](const Path& folder) { write_folder(folder, fill); });
    log::info("Saved {}", (lora ? run_->path() / kLoraFile : run_->model()).string());
  });
}

}  // namespace brume
