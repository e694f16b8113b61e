#include "formats/stored_model.h"

#include <array>

#include "base/error.h"
#include "base/safetensors.h"
#include "formats/tensor_names.h"
#include "formats/weight_files.h"

namespace brume {
namespace {

constexpr std::array kParts{"unet", "transformer", "vae", "text_encoder", "text_encoder_2"};
constexpr std::array kTokenizers{"tokenizer", "tokenizer_2"};

ModelFolder held_in_memory(const ModelFolder& folder) {
  std::map<std::string, std::string> files;
  for (const std::string& file : folder.list()) files[file] = folder.read(file);
  return ModelFolder::in_memory(folder.name(), std::move(files));
}

template <class T>
const T& required(const StoredModel& model, const std::map<std::string, T>& all, const std::string& which) {
  if (!all.contains(which)) model.index.refuse(which, "this kind of model needs one");
  return all.at(which);
}

// The weights that Brume writes are PyTorch's, whichever classes the model was read from.
void write_config(const Path& file, const ModelConfig& config) {
  constexpr std::string_view kFlax = "\"Flax";
  std::string text = config.text();
  for (auto at = text.find(kFlax); at != std::string::npos; at = text.find(kFlax, at))
    text.replace(at, kFlax.size(), "\"");
  write_file(file, text);
}

void write_part(const StoredPart& part, const Path& folder) {
  const StoredTensors tensors = part.tensors();
  const bool of_transformers = folder.filename().string().starts_with("text_encoder");
  write_safetensors(folder / (of_transformers ? "model.safetensors" : "diffusion_pytorch_model.safetensors"),
                    tensors.types, tensors.read, {{"format", "pt"}});
  ModelConfig config = part.config;
  for (const auto* key : {"dtype", "torch_dtype"}) {  // transformers casts the weights to what these say
    if (config.has(key) && !tensors.types.empty())
      config = config.with(key, std::format("{:?}", name_of(tensors.types.begin()->second.dtype)));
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

StoredPart read_part_folder(const ModelFolder& folder) {
  const ModelConfig config = read_config(folder, "config.json");
  return {config, [folder, config, opened = std::make_shared<std::optional<StoredTensors>>()] {
            if (!*opened) *opened = with_current_names(open_weight_files(folder), config);
            return **opened;
          }};
}

StoredModel read_model_folder(const ModelFolder& folder) {
  StoredModel model{folder.name(), read_config(folder, "model_index.json"),
                    read_config(folder, "scheduler/scheduler_config.json")};
  for (const auto* name : kParts)
    if (model.index.has(name)) model.parts.emplace(name, read_part_folder(folder / name));
  for (const auto* name : kTokenizers)
    if (model.index.has(name)) model.tokenizers.emplace(name, held_in_memory(folder / name));
  return model;
}

void write_model_folder(const StoredModel& model, const Path& folder) {
  for (const auto& [name, part] : model.parts) write_part(part, folder / name);
  for (const auto& [name, files] : model.tokenizers)
    for (const std::string& file : files.list()) write_file(folder / name / file, files.read(file));
  write_config(folder / "scheduler/scheduler_config.json", model.scheduler);

  // The safety checker is a gigabyte that training neither uses nor downloads.
  ModelConfig index = model.index;
  const bool has_checker = !model.parts.contains("text_encoder_2");
  if (has_checker) index = index.with("requires_safety_checker", "false");
  for (const auto* absent : {"safety_checker", "feature_extractor", "image_encoder"})
    if (has_checker || index.has(absent)) index = index.with(absent, "[null, null]");
  if (model.parts.contains("vae")) index = index.with("vae", R"(["diffusers", "AutoencoderKL"])");
  write_config(folder / "model_index.json", index);
}

}  // namespace brume
