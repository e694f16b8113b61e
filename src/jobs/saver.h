#pragma once

#include "families/family.h"
#include "jobs/checkpoint_writer.h"

namespace brume {

// Saves what a run has learnt: its checkpoints, LoRAs and result. Every host makes the same calls.
class Saver {
 public:
  Saver(const RunFolder& run, Cluster& cluster, Engine& engine, const Family& family,
        std::function<Index()> spare_memory);

  // It returns before the checkpoint is whole. `provenance` has this host's position in the data.
  void start_checkpoint(Provenance provenance, const TensorTypes& state);
  void make_room() { writer_.make_room(); }  // before any of that state changes
  void wait();                               // until it is whole, on all hosts

  // The weights that are in the engine, which are those after `steps`.
  void save_result(const Provenance& provenance, Index steps);

 private:
  void on_first_host(const std::function<void(const BufferReader&)>& work);
  [[nodiscard]] std::optional<Lora> read_lora(const std::string& prefix);
  void write_own_lora(const Path& file, const Lora& lora) const;
  void publish_lora(const std::string& name, const Lora& lora) const;

  const RunFolder* run_;
  Cluster* cluster_;
  Engine* engine_;
  const Family* family_;
  CheckpointWriter writer_;  // last, since its thread uses the rest
};

}  // namespace brume
