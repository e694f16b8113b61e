#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/single_file/contents.h"
#include "formats/single_file/layout.h"
#include "formats/single_file/sizes.h"
#include "formats/wan_folder.h"
#include "formats/wan_folder/layout.h"
#include "formats/weight_files.h"

namespace brume::wan_folder {
namespace {

// What the makers' source code fixes, as diffusers and transformers would state it.
const std::map<std::string, std::string_view> kPublished{
    {"model_index", R"({"_class_name": "WanPipeline", "scheduler": ["diffusers", "UniPCMultistepScheduler"],
        "text_encoder": ["transformers", "UMT5EncoderModel"], "tokenizer": ["transformers", "T5TokenizerFast"],
        "transformer": ["diffusers", "WanTransformer3DModel"], "vae": ["diffusers", "AutoencoderKLWan"]})"},
    {"scheduler", R"({"_class_name": "UniPCMultistepScheduler", "prediction_type": "flow_prediction",
        "use_flow_sigmas": true, "flow_shift": 5.0, "num_train_timesteps": 1000})"},
    {"transformer", R"({"_class_name": "WanTransformer3DModel", "text_dim": 4096, "patch_size": [1, 2, 2]})"},
    {"vae", R"({"_class_name": "AutoencoderKLWan"})"},
    {"text_encoder", R"({"architectures": ["UMT5EncoderModel"], "model_type": "umt5", "vocab_size": 256384,
        "d_model": 4096, "d_ff": 10240, "d_kv": 64, "num_heads": 64, "num_layers": 24,
        "feed_forward_proj": "gated-gelu", "dtype": "bfloat16"})"},
    {"image_encoder",
     R"({"architectures": ["CLIPVisionModelWithProjection"], "model_type": "clip_vision_model",
        "hidden_size": 1280, "intermediate_size": 5120, "num_attention_heads": 16, "num_hidden_layers": 32,
        "image_size": 224, "patch_size": 14, "projection_dim": 1024, "hidden_act": "gelu"})"},
};
constexpr std::array<std::string_view, 2> kTasks{"t2v", "i2v"};

ModelConfig published(const std::string& what, const ModelFolder& folder) {
  return {kPublished.at(what), std::format("{} (its {})", folder.name(), what)};
}

ModelConfig transformer_of(const ModelConfig& file, const ModelFolder& folder, bool sees_image) {
  ModelConfig config = published("transformer", folder);
  const auto set = [&](std::string_view key, auto value) {
    config = config.with(key, std::format("{}", value));
  };
  for (const Size& size : kSizes) set(size.diffusers_key, file.integer(size.key, size.usual));
  const Index width = file.integer("dim", 2048);
  const Index heads = config.integer("num_attention_heads", 1);
  if (width % heads != 0) file.refuse("num_heads", "it must divide dim");
  set("attention_head_dim", width / heads);
  set("eps", file.positive("eps", 1e-6));
  if (sees_image) {
    set("image_dim", kImageWidth);
    set("added_kv_proj_dim", width);
  }
  return config;
}

// The whole picture is squeezed into a square, and normalised with CLIP's usual numbers.
ModelFolder image_processor_for(const ModelConfig& encoder) {
  const Index side = encoder.integer("image_size", 224);
  const Json settings{{"image_processor_type", "CLIPImageProcessor"},
                      {"do_center_crop", false},
                      {"size", {{"height", side}, {"width", side}}}};
  return ModelFolder::in_memory(encoder.name(), {{"preprocessor_config.json", settings.dump(2)}});
}

Metadata metadata_in(const ModelConfig& file) {
  Metadata metadata;
  const Json entries = parse_json(file.text(), file.name()).value(kMetadataKey, Json::object());
  for (const auto& [key, text] : entries.items())
    if (text.is_string()) metadata[key] = text;
  return metadata;
}

}  // namespace

bool is_one(const ModelFolder& folder) {
  return !folder.contains("model_index.json") && folder.contains(kConfig) &&
         read_config(folder, kConfig).string("_class_name", "") == "WanModel";
}

StoredModel read(const ModelFolder& folder) {
  const ModelConfig file = read_config(folder, kConfig);
  const bool sees_image = file.choice("model_type", false, kTasks);
  const Metadata metadata = metadata_in(file);
  const auto recorded = [&](const std::string& what) {
    return single_file::recorded(metadata, file.name(), what);
  };

  StoredModel model{folder.name(), published("model_index", folder), published("scheduler", folder)};
  std::error_code absent;
  const bool is_on_disk = std::filesystem::is_directory(expand_tilde(folder.name()), absent);
  const auto add = [&](const std::string& which, const ModelConfig& usual, bool is_there, const auto& open) {
    StoredPart part{usual, opened_once([open, which] { return single_file::network_in(open(), which); })};
    if (const std::optional<ModelConfig> config = recorded(which)) {
      part.config = *config;
    } else if (is_on_disk && is_there) {
      part.config = single_file::with_sizes_of(part.tensors(), which, usual);
    }
    model.parts.emplace(which, std::move(part));
  };
  add("transformer", transformer_of(file, folder, sees_image), has_weight_files(folder),
      [folder] { return open_weight_files(folder); });
  for (const auto& [which, name] : kPartFiles) {
    if (!sees_image && std::string_view(which) == "image_encoder") continue;
    add(which, published(which, folder), folder.contains(name),
        [folder, name] { return open_weight_file(folder, name); });
  }
  model.tokenizers.emplace("tokenizer", held_in_memory(folder / kTokenizer));

  if (sees_image) {
    model.index = model.index.with("_class_name", R"("WanImageToVideoPipeline")")
                      .with("image_encoder", R"(["transformers", "CLIPVisionModelWithProjection"])")
                      .with("image_processor", R"(["transformers", "CLIPImageProcessor"])");
    model.tokenizers.emplace("image_processor", image_processor_for(model.part("image_encoder").config));
    // Nothing but its name tells this model from the one for 720 rows.
    if (folder.name().contains("480P")) model.scheduler = model.scheduler.with("flow_shift", "3.0");
  }
  model.index = recorded("model_index").value_or(model.index);
  model.scheduler = recorded("scheduler").value_or(model.scheduler);
  return model;
}

}  // namespace brume::wan_folder
