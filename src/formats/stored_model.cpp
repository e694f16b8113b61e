#include "formats/stored_model.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"
#include "base/safetensors.h"
#include "formats/tensor_names.h"
#include "formats/weight_files.h"

namespace brume {
namespace {

constexpr std::array kParts{"unet", "transformer", "vae", "text_encoder", "text_encoder_2"};
constexpr std::array kTokenizers{"tokenizer", "tokenizer_2"};

// The index says [null, null] of a part that the pipeline was saved without.
bool lists(const ModelConfig& index, const char* part) {
  return index.has(part) &&
         parse_json(index.text(), index.name()).at(part) != Json::array({nullptr, nullptr});
}

template <class T>
const T& required(const StoredModel& model, const std::map<std::string, T>& all, const std::string& which) {
  if (!all.contains(which)) model.index.refuse(which, "this kind of model needs one");
  return all.at(which);
}

// Brume holds and writes weights as PyTorch does, whichever classes they were read from.
ModelConfig without_flax(const ModelConfig& config) {
  constexpr std::string_view kFlax = "\"Flax";
  std::string text = config.text();
  for (auto at = text.find(kFlax); at != std::string::npos; at = text.find(kFlax, at))
    text.replace(at, kFlax.size(), "\"");
  return {text, config.name()};
}

void write_config(const Path& file, const ModelConfig& config) {
  write_file(file, without_flax(config).text());
}

void write_part(const StoredPart& part, const Path& folder) {
  const StoredTensors tensors = part.tensors();
  const bool of_transformers = folder.filename().string().contains("_encoder");
  write_safetensors(folder / (of_transformers ? "model.safetensors" : "diffusion_pytorch_model.safetensors"),
                    tensors.types, tensors.read, {{"format", "pt"}});
  ModelConfig config = part.config;
  for (const auto* key : {"dtype", "torch_dtype"}) {  // transformers casts the weights to what these say
    if (!config.has(key) || tensors.types.empty()) continue;
    const TensorType largest = std::ranges::max(std::views::values(tensors.types), {}, &TensorType::size);
    config = config.with(key, std::format("{:?}", name_of(largest.dtype)));
  }
  write_config(folder / "config.json", config);
}

}  // namespace

const StoredPart& StoredModel::part(const std::string& which) const { return required(*this, parts, which); }

const ModelFolder& StoredModel::tokenizer(const std::string& which) const {
  return required(*this, tokenizers, which);
}

ModelConfig read_config(const ModelFolder& folder, std::string_view file) {
  return {folder.read(file), folder.describe(file)};
}

ModelFolder held_in_memory(const ModelFolder& folder) {
  std::map<std::string, std::string> files;
  for (const std::string& file : folder.list()) files[file] = folder.read(file);
  return ModelFolder::in_memory(folder.name(), std::move(files));
}

void copy_files(const ModelFolder& source, const Path& folder) {
  for (const std::string& file : source.list()) write_file(folder / file, source.read(file));
}

StoredPart read_part_folder(const ModelFolder& folder, bool prefers_flax) {
  const ModelConfig config = without_flax(read_config(folder, "config.json"));
  const auto open = [=] { return with_current_names(open_weight_files(folder, prefers_flax), config); };
  return {config, opened_once(open)};
}

StoredModel read_model_folder(const ModelFolder& folder, bool prefers_flax) {
  StoredModel model{folder.name(), read_config(folder, "model_index.json"),
                    read_config(folder, "scheduler/scheduler_config.json")};
  if (lists(model.index, "transformer_2"))
    model.index.refuse("transformer_2", "Brume has Wan 2.1, with one transformer, and not Wan 2.2");
  const auto add_part = [&](const char* name) {
    if (lists(model.index, name)) model.parts.emplace(name, read_part_folder(folder / name, prefers_flax));
  };
  const auto add_tokenizer = [&](const char* name) {
    if (lists(model.index, name)) model.tokenizers.emplace(name, held_in_memory(folder / name));
  };
  std::ranges::for_each(kParts, add_part);
  std::ranges::for_each(kTokenizers, add_tokenizer);
  // Other pipelines have an image encoder only for IP-Adapters.
  if (model.index.string("_class_name", "") == "WanImageToVideoPipeline") {
    add_part("image_encoder");
    add_tokenizer("image_processor");
  }
  return model;
}

void write_model_folder(const StoredModel& model, const Path& folder) {
  for (const auto& [name, part] : model.parts) write_part(part, folder / name);
  for (const auto& [name, files] : model.tokenizers) copy_files(files, folder / name);
  write_config(folder / "scheduler/scheduler_config.json", model.scheduler);

  // The safety checker is a gigabyte that training neither uses nor downloads.
  ModelConfig index = model.index;
  const bool has_checker = model.parts.contains("unet") && !model.parts.contains("text_encoder_2");
  if (has_checker) index = index.with("requires_safety_checker", "false");
  for (const auto* absent : {"safety_checker", "feature_extractor", "image_encoder"})
    if ((has_checker || index.has(absent)) && !model.parts.contains(absent))
      index = index.with(absent, "[null, null]");
  if (model.parts.contains("vae")) {
    const std::string vae_class = model.part("vae").config.string("_class_name", "AutoencoderKL");
    index = index.with("vae", Json::array({"diffusers", vae_class}).dump());
  }
  write_config(folder / "model_index.json", index);
}

}  // namespace brume
