#include <nlohmann/json.hpp>

#include "base/safetensors.h"
#include "formats/containers/torch_writer.h"
#include "formats/single_file/layout.h"
#include "formats/single_file/writing.h"
#include "formats/wan_folder.h"
#include "formats/wan_folder/layout.h"

namespace brume::wan_folder {
namespace {

constexpr Index kTextLength = 512;

constexpr Index kTextWidth = 1024;
constexpr Index kTextLayers = 24;

// The tensors of that CLIP which Wan never runs, but which its makers' program insists on: XLM-RoBERTa, the
// projections and a temperature.
std::map<std::string, Shape> unused_half_of_clip() {
  std::map<std::string, Shape> shapes{{"log_scale", {}},
                                      {"visual.head", {kImageWidth, kTextWidth}},
                                      {"textual.token_embedding.weight", {250'002, kTextWidth}},
                                      {"textual.type_embedding.weight", {1, kTextWidth}},
                                      {"textual.pos_embedding.weight", {514, kTextWidth}},
                                      {"textual.head.0.weight", {kTextWidth, kTextWidth}},
                                      {"textual.head.2.weight", {kTextWidth, kTextWidth}}};
  const auto add_layer = [&](const std::string& name, const Shape& weight) {
    shapes[name + ".weight"] = weight;
    shapes[name + ".bias"] = {weight.front()};
  };
  add_layer("textual.norm", {kTextWidth});
  for (Index i = 0; i < kTextLayers; ++i) {
    const std::string block = std::format("textual.blocks.{}.", i);
    for (const auto* name : {"attn.q", "attn.k", "attn.v", "attn.o"})
      add_layer(block + name, {kTextWidth, kTextWidth});
    for (const auto* name : {"norm1", "norm2"}) add_layer(block + name, {kTextWidth});
    add_layer(block + "ffn.0", {4 * kTextWidth, kTextWidth});
    add_layer(block + "ffn.2", {kTextWidth, 4 * kTextWidth});
  }
  return shapes;
}

StoredTensors with_zeros(StoredTensors tensors, const std::map<std::string, Shape>& shapes) {
  TensorTypes zeros;
  for (const auto& [name, shape] : shapes)
    if (!tensors.types.contains(name)) zeros[name] = tensors.types[name] = {DType::F16, shape};
  tensors.read = [zeros, read = tensors.read](const std::string& name) {
    return zeros.contains(name) ? Array(DType::F16, zeros.at(name).shape) : read(name);
  };
  return tensors;
}

Json config_of(const StoredModel& model) {
  const ModelConfig& transformer = model.part("transformer").config;
  Json config{{"_class_name", "WanModel"},
              {"model_type", transformer.has("image_dim") ? "i2v" : "t2v"},
              {"eps", transformer.positive("eps", 1e-6)},
              {"text_len", kTextLength},
              {kMetadataKey, single_file::metadata_of(model)}};
  for (const Size& size : kSizes)
    config[size.key] = transformer.integer(size.diffusers_key, size.diffusers_usual);
  config["dim"] = config["num_heads"].get<Index>() * transformer.integer("attention_head_dim", 128);
  for (const auto& [which, part] : model.parts)
    config[kMetadataKey][single_file::metadata_key(which)] = part.config.text();
  return config;
}

}  // namespace

void write(const StoredModel& model, const Path& folder) {
  using single_file::under_wan_names;
  const StoredTensors transformer = under_wan_names(model, "transformer");
  write_safetensors(folder / "diffusion_pytorch_model.safetensors", transformer.types, transformer.read,
                    {{"format", "pt"}});
  for (const auto& [which, file] : kPartFiles) {
    if (!model.parts.contains(which)) continue;
    const StoredTensors tensors = under_wan_names(model, which);
    const bool is_published_clip = model.part(which).config.integer("hidden_size", 1) == kImageWidth;
    write_torch_archive(folder / file,
                        is_published_clip ? with_zeros(tensors, unused_half_of_clip()) : tensors);
  }
  copy_files(model.tokenizer("tokenizer"), folder / kTokenizer);
  write_json(folder / kConfig, config_of(model));
}

}  // namespace brume::wan_folder
