#pragma once

#include <optional>

#include "base/model_config.h"
#include "base/stored_tensors.h"
#include "storage/model_folder.h"

namespace brume {

// One network of a model, such as its "unet".
struct StoredPart {
  ModelConfig config;

  // Under today's diffusers names, CLIP's with their "text_model." or "vision_model." prefix, and without the
  // harmless extras of published files. The first call fetches the weights, and an InputError says if there
  // are none.
  std::function<StoredTensors()> tensors;
};

// A model as diffusers divides it, whichever layout it is stored in.
struct StoredModel {
  std::string name;   // for messages
  ModelConfig index;  // model_index.json
  ModelConfig scheduler;
  // "unet" or "transformer", "vae", "text_encoder", "text_encoder_2", "image_encoder"
  std::map<std::string, StoredPart> parts;
  std::map<std::string, ModelFolder> tokenizers;  // "tokenizer", "tokenizer_2", "image_processor"

  // An InputError says that the model lacks it.
  [[nodiscard]] const StoredPart& part(const std::string& which) const;
  [[nodiscard]] const ModelFolder& tokenizer(const std::string& which) const;
};

[[nodiscard]] ModelConfig read_config(const ModelFolder& folder, std::string_view file);

// For folders of small files, such as a tokenizer's.
[[nodiscard]] ModelFolder held_in_memory(const ModelFolder& folder);
void copy_files(const ModelFolder& source, const Path& folder);

// A diffusers folder. Its small files are read now, so that none is found missing when a run is over.
[[nodiscard]] StoredModel read_model_folder(const ModelFolder& folder, bool prefers_flax = false);

// One subfolder of such a folder.
[[nodiscard]] StoredPart read_part_folder(const ModelFolder& folder, bool prefers_flax = false);

// Writes a diffusers folder, a tensor at a time, into one that is empty.
void write_model_folder(const StoredModel& model, const Path& folder);

}  // namespace brume
