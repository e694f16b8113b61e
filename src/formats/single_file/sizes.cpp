#include "formats/single_file/sizes.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/single_file/contents.h"
#include "formats/single_file/tensors.h"

namespace brume::single_file {
namespace {

using Counts = std::vector<Index>;

// Reads sizes from shapes, and writes them into a configuration.
class Survey {
 public:
  Survey(const StoredTensors& tensors, ModelConfig config) : tensors_(&tensors), config_(std::move(config)) {}

  const std::string& where() const { return tensors_->where; }
  const ModelConfig& config() const { return config_; }

  bool has(const std::string& module) const {
    const auto next = tensors_->types.lower_bound(module + '.');
    return next != tensors_->types.end() && next->first.starts_with(module + '.');
  }

  // The length of a list of modules.
  Index count(const std::string& list) const {
    Index length = 0;
    while (has(std::format("{}.{}", list, length))) {
      if (++length > ModelConfig::kDepth.most)
        fail<InputError>("{} has more than {} {}.", where(), ModelConfig::kDepth.most, list);
    }
    return length;
  }

  // A layer's weight is [outputs, inputs, ...], and an embedding's [entries, width].
  Index outputs(const std::string& layer) const { return extent(layer, 0); }
  Index inputs(const std::string& layer) const { return extent(layer, 1); }
  Index extent(const std::string& layer, std::size_t axis) const {
    return extent_of(*tensors_, layer + ".weight", axis);
  }
  bool is_linear(const std::string& layer) const {
    const auto weight = tensors_->types.find(layer + ".weight");
    return weight != tensors_->types.end() && weight->second.shape.size() == 2;
  }

  // Numbers, flags, and lists of numbers or of strings format as JSON.
  void set(std::string_view key, const auto& value) { config_ = config_.with(key, std::format("{}", value)); }

  // One number where all levels agree, which is all that some of diffusers' loaders take.
  void set_each(std::string_view key, const Counts& values) {
    std::ranges::count(values, values.front()) == std::ssize(values) ? set(key, values.front())
                                                                     : set(key, values);
  }

 private:
  const StoredTensors* tensors_;
  ModelConfig config_;
};

Counts widths_of_levels(const Survey& survey, const std::string& list) {
  Counts widths;
  for (Index level = 0; level < std::max<Index>(survey.count(list), 1); ++level)
    widths.push_back(survey.outputs(std::format("{}.{}.resnets.0.conv1", list, level)));
  return widths;
}

// Shapes do not show heads. SD 1 has one count of them for all levels; the others have heads of one size.
void fit_unet_heads(Survey& survey, const Counts& widths) {
  const Counts before = survey.config().integers("block_out_channels", {320, 640, 1280, 1280});
  const Counts heads = survey.config().each("attention_head_dim", before.size(), 8);
  if (widths == before) return;
  if (heads.front() == heads.back()) {
    survey.set("attention_head_dim", heads.back());
    return;
  }
  const Index size = std::max<Index>(before.back() / heads.back(), 1);
  Counts fitted;
  for (const Index width : widths) fitted.push_back(std::max<Index>(width / size, 1));
  survey.set("attention_head_dim", fitted);
}

// The depth of the transformers in the blocks of one level, and the settings that they all share.
Index fit_transformers(Survey& survey, const std::vector<std::string>& blocks) {
  Index depth = 0;
  for (const std::string& block : blocks) {
    for (Index i = 0; i < survey.count(block + ".attentions"); ++i) {
      const std::string transformer = std::format("{}.attentions.{}.", block, i);
      const Index own = survey.count(transformer + "transformer_blocks");
      if (depth != 0 && own != depth) {
        fail<InputError>(
            "{} has transformers of different depths on one level of its UNet, as SSD-1B has. Brume does not "
            "implement that.",
            survey.where());
      }
      depth = own;
      survey.set("cross_attention_dim", survey.inputs(transformer + "transformer_blocks.0.attn2.to_k"));
      survey.set("use_linear_projection", survey.is_linear(transformer + "proj_in"));
    }
  }
  return std::max<Index>(depth, 1);
}

void fit_unet(Survey& survey) {
  const Counts widths = widths_of_levels(survey, "down_blocks");
  fit_unet_heads(survey, widths);
  Counts layers;
  Counts depths;
  std::vector<std::string> down_types;
  std::vector<std::string> up_types;
  for (std::size_t level = 0; level < widths.size(); ++level) {
    const std::string down = std::format("down_blocks.{}", level);
    const std::string up = std::format("up_blocks.{}", widths.size() - 1 - level);
    layers.push_back(survey.count(down + ".resnets"));
    depths.push_back(level + 1 < widths.size() ? fit_transformers(survey, {down, up})
                                               : fit_transformers(survey, {down, up, "mid_block"}));
    down_types.emplace_back(survey.has(down + ".attentions") ? "CrossAttnDownBlock2D" : "DownBlock2D");
    up_types.emplace(up_types.begin(), survey.has(up + ".attentions") ? "CrossAttnUpBlock2D" : "UpBlock2D");
  }
  survey.set("block_out_channels", widths);
  survey.set("down_block_types", down_types);
  survey.set("up_block_types", up_types);
  survey.set_each("layers_per_block", layers);
  survey.set_each("transformer_layers_per_block", depths);
  survey.set("mid_block_type", survey.has("mid_block") ? R"("UNetMidBlock2DCrossAttn")" : "null");
  survey.set("in_channels", survey.inputs("conv_in"));
  survey.set("out_channels", survey.outputs("conv_out"));
  const Index time_width = survey.outputs("time_embedding.linear_1");
  survey.set("time_embedding_dim", time_width == 4 * widths.front() ? "null" : std::to_string(time_width));
  if (survey.has("add_embedding"))
    survey.set("projection_class_embeddings_input_dim", survey.inputs("add_embedding.linear_1"));
}

void fit_vae(Survey& survey) {
  const Counts widths = widths_of_levels(survey, "encoder.down_blocks");
  survey.set("block_out_channels", widths);
  survey.set("down_block_types", std::vector<std::string>(widths.size(), "DownEncoderBlock2D"));
  survey.set("up_block_types", std::vector<std::string>(widths.size(), "UpDecoderBlock2D"));
  survey.set("layers_per_block", survey.count("encoder.down_blocks.0.resnets"));
  survey.set("latent_channels", survey.inputs("decoder.conv_in"));
  survey.set("use_quant_conv", survey.has("quant_conv"));
  survey.set("use_post_quant_conv", survey.has("post_quant_conv"));
}

// What both halves of CLIP have. `model` is "text_model" or "vision_model".
void fit_clip_layers(Survey& survey, const std::string& model, const std::string& projection) {
  const ModelConfig before = survey.config();
  const Index head_size = before.integer("hidden_size", 512) / before.integer("num_attention_heads", 8);
  const Index width = survey.inputs(model + ".embeddings.position_embedding");
  survey.set("hidden_size", width);
  survey.set("num_attention_heads", std::max<Index>(width / std::max<Index>(head_size, 1), 1));
  survey.set("num_hidden_layers", survey.count(model + ".encoder.layers"));
  survey.set("intermediate_size", survey.outputs(model + ".encoder.layers.0.mlp.fc1"));
  if (survey.has(projection)) survey.set("projection_dim", survey.outputs(projection));
}

void fit_clip(Survey& survey) {
  fit_clip_layers(survey, "text_model", "text_projection");
  survey.set("vocab_size", survey.outputs("text_model.embeddings.token_embedding"));
  survey.set("max_position_embeddings", survey.outputs("text_model.embeddings.position_embedding"));
}

void fit_clip_vision(Survey& survey) {
  fit_clip_layers(survey, "vision_model", "visual_projection");
  const Index patch = survey.extent("vision_model.embeddings.patch_embedding", 2);
  const Index patches = survey.outputs("vision_model.embeddings.position_embedding") - 1;
  survey.set("patch_size", patch);
  survey.set("image_size", patch * std::lround(std::sqrt(patches)));
}

void fit_t5(Survey& survey) {
  const std::string attention = "encoder.block.0.layer.0.SelfAttention.";
  const Index heads = survey.inputs(attention + "relative_attention_bias");
  survey.set("vocab_size", survey.outputs("shared"));
  survey.set("d_model", survey.inputs("shared"));
  survey.set("num_layers", survey.count("encoder.block"));
  survey.set("num_heads", heads);
  survey.set("d_kv", survey.outputs(attention + "q") / heads);
  survey.set("relative_attention_num_buckets", survey.outputs(attention + "relative_attention_bias"));
  survey.set("d_ff", survey.inputs("encoder.block.0.layer.1.DenseReluDense.wo"));
}

void fit_flux(Survey& survey) {
  const Index head_size = survey.outputs("transformer_blocks.0.attn.norm_q");
  survey.set("attention_head_dim", head_size);
  survey.set("num_attention_heads", survey.outputs("x_embedder") / head_size);
  survey.set("num_layers", survey.count("transformer_blocks"));
  survey.set("num_single_layers", survey.count("single_transformer_blocks"));
  survey.set("in_channels", survey.inputs("x_embedder"));
  survey.set("joint_attention_dim", survey.inputs("context_embedder"));
  survey.set("pooled_projection_dim", survey.inputs("time_text_embed.text_embedder.linear_1"));
  survey.set("guidance_embeds", survey.has("time_text_embed.guidance_embedder"));
}

// Shapes do not show heads, which keep their size.
void fit_wan_transformer(Survey& survey) {
  const std::string patches = "patch_embedding";
  const Shape patch{survey.extent(patches, 2), survey.extent(patches, 3), survey.extent(patches, 4)};
  const Index width = survey.outputs(patches);
  survey.set("patch_size", patch);
  survey.set("in_channels", survey.inputs(patches));
  survey.set("out_channels", survey.outputs("proj_out") / element_count(patch));
  survey.set("num_attention_heads", width / survey.config().integer("attention_head_dim", 128));
  survey.set("num_layers", survey.count("blocks"));
  survey.set("ffn_dim", survey.outputs("blocks.0.ffn.net.0.proj"));
  survey.set("cross_attn_norm", survey.has("blocks.0.norm2"));
  survey.set("freq_dim", survey.inputs("condition_embedder.time_embedder.linear_1"));
  survey.set("text_dim", survey.inputs("condition_embedder.text_embedder.linear_1"));
  if (!survey.has("condition_embedder.image_embedder")) return;
  survey.set("image_dim", survey.inputs("condition_embedder.image_embedder.ff.net.0.proj"));
  survey.set("added_kv_proj_dim", width);
}

// The encoder is one row of layers, in which a downsampler ends each level but the last.
void fit_wan_vae(Survey& survey) {
  const Index base = survey.outputs("encoder.conv_in");
  const Index layers = survey.count("encoder.down_blocks");
  Counts multiples;
  std::vector<bool> halves_frames;
  for (Index i = 0; i < layers; ++i) {
    const std::string layer = std::format("encoder.down_blocks.{}.", i);
    if (!survey.has(layer + "resample")) continue;
    multiples.push_back(survey.outputs(layer + "resample.1") / base);
    halves_frames.push_back(survey.has(layer + "time_conv"));
  }
  multiples.push_back(survey.inputs("encoder.conv_out") / base);
  survey.set("base_dim", base);
  survey.set("dim_mult", multiples);
  survey.set("temperal_downsample", halves_frames);
  survey.set("num_res_blocks", layers / std::ssize(multiples));
  survey.set("z_dim", survey.inputs("decoder.conv_in"));
}

}  // namespace

ModelConfig with_sizes_of(const StoredTensors& tensors, const std::string& part, const ModelConfig& similar) {
  Survey survey(tensors,
                {similar.text(), std::format("{} (with the sizes of {})", similar.name(), tensors.where)});
  if (part == "unet") {
    fit_unet(survey);
  } else if (part == "transformer") {
    is_of_wan(tensors.types) ? fit_wan_transformer(survey) : fit_flux(survey);
  } else if (part == "vae") {
    is_of_wan(tensors.types) ? fit_wan_vae(survey) : fit_vae(survey);
  } else if (part == "image_encoder") {
    fit_clip_vision(survey);
  } else if (similar.string("model_type", "").ends_with("t5")) {
    fit_t5(survey);
  } else {
    fit_clip(survey);
  }
  return survey.config();
}

}  // namespace brume::single_file
