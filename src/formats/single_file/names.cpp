#include "formats/single_file/names.h"

#include <format>
#include <ranges>
#include <utility>

#include "formats/single_file/wan_names.h"

namespace brume::single_file {
namespace {

const Rules kUnetResnet{{{"norm1.*"}, "in_layers.0.*"},          {{"conv1.*"}, "in_layers.2.*"},
                        {{"time_emb_proj.*"}, "emb_layers.1.*"}, {{"norm2.*"}, "out_layers.0.*"},
                        {{"conv2.*"}, "out_layers.3.*"},         {{"conv_shortcut.*"}, "skip_connection.*"}};

Rules spatial_transformer() {
  Rules rules = unchanged({"norm.*", "proj_in.*", "proj_out.*"});
  add(rules, {"transformer_blocks.#.", "transformer_blocks.#."},
      unchanged({"norm#.*", "attn#.to_q.*", "attn#.to_k.*", "attn#.to_v.*", "attn#.to_out.0.*",
                 "ff.net.0.proj.*", "ff.net.2.*"}));
  return rules;
}

// LDM numbers the blocks of all levels in one row. Each is a resnet and perhaps a transformer, or a
// downsampler; an upsampler ends the last block of its level.
Rules unet_rules(const Given& given) {
  Rules rules{{{"conv_in.*"}, "input_blocks.0.0.*"},
              {{"time_embedding.linear_1.*"}, "time_embed.0.*"},
              {{"time_embedding.linear_2.*"}, "time_embed.2.*"},
              {{"add_embedding.linear_1.*"}, "label_emb.0.0.*"},
              {{"add_embedding.linear_2.*"}, "label_emb.0.2.*"},
              {{"conv_norm_out.*"}, "out.0.*"},
              {{"conv_out.*"}, "out.2.*"}};
  const Rules transformer = spatial_transformer();
  add(rules, {"mid_block.resnets.0.", "middle_block.0."}, kUnetResnet);
  add(rules, {"mid_block.attentions.0.", "middle_block.1."}, transformer);
  add(rules, {"mid_block.resnets.1.", "middle_block.2."}, kUnetResnet);

  std::string side = "down_blocks";
  std::string row = "input_blocks";
  Index level = 0;
  Index block = 1;
  const auto at = [&](std::string_view kind, Index layer, Index slot) {
    return Place{std::format("{}.{}.{}.{}.", side, level, kind, layer),
                 std::format("{}.{}.{}.", row, block, slot)};
  };
  const auto within = [](const Place& outer, const char* diffusers, const char* single) {
    return Place{outer.diffusers + diffusers, outer.single + single};
  };
  const auto add_block = [&](Index layer) {
    add(rules, at("resnets", layer, 0), kUnetResnet);
    add(rules, at("attentions", layer, 1), transformer);
  };

  std::vector<Index> layers;
  for (; level < kMostBlocks; ++level, ++block) {
    Index layer = 0;
    for (; layer < kMostBlocks && given.has(within(at("resnets", layer, 0), "conv1.", "in_layers.")); ++block)
      add_block(layer++);
    layers.push_back(layer);
    const Place downsampler = within(at("downsamplers", 0, 0), "conv.", "op.");
    if (!given.has(downsampler)) break;
    add(rules, downsampler, unchanged({"*"}));
  }

  side = "up_blocks";
  row = "output_blocks";
  level = 0;
  block = -1;
  for (const Index last : std::views::reverse(layers)) {
    for (Index layer = 0; layer <= last; ++layer) {
      ++block;
      add_block(layer);
    }
    const bool attends = given.has(within(at("attentions", last, 1), "proj_in.", "proj_in."));
    add(rules, at("upsamplers", 0, attends ? 2 : 1), unchanged({"conv.*"}));
    ++level;
  }
  return rules;
}

Rules vae_rules(const Given& given) {
  Rules resnet = unchanged({"norm#.*", "conv#.*"});
  resnet.push_back({{"conv_shortcut.*"}, "nin_shortcut.*"});
  Rules attention{{{"group_norm.*"}, "norm.*"}};
  for (const Place& layer :
       {Place{"to_q.", "q."}, {"to_k.", "k."}, {"to_v.", "v."}, {"to_out.0.", "proj_out."}})
    add(attention, layer, {{{"weight"}, "weight", Transform::AsConvolution}, {{"bias"}, "bias"}});

  Rules half = unchanged({"conv_in.*", "conv_out.*"});
  half.push_back({{"conv_norm_out.*"}, "norm_out.*"});
  add(half, {"mid_block.resnets.0.", "mid.block_1."}, resnet);
  add(half, {"mid_block.attentions.0.", "mid.attn_1."}, attention);
  add(half, {"mid_block.resnets.1.", "mid.block_2."}, resnet);

  Rules rules = unchanged({"quant_conv.*", "post_quant_conv.*"});
  add(rules, {"encoder.", "encoder."}, half);
  add(rules, {"decoder.", "decoder."}, half);
  add(rules, {"encoder.down_blocks.#.resnets.#.", "encoder.down.#.block.#."}, resnet);
  rules.push_back({{"encoder.down_blocks.#.downsamplers.0.conv.*"}, "encoder.down.#.downsample.conv.*"});

  // LDM numbers the decoder's levels by resolution, and diffusers in the order that they run.
  const auto up = [](Index diffusers, Index single) {
    return Place{std::format("decoder.up_blocks.{}.", diffusers), std::format("decoder.up.{}.", single)};
  };
  Index levels = 0;
  while (levels < kMostBlocks && given.has(up(levels, levels))) ++levels;
  Rules level{{{"upsamplers.0.conv.*"}, "upsample.conv.*"}};
  add(level, {"resnets.#.", "block.#."}, resnet);
  for (Index i = 0; i < levels; ++i) add(rules, up(i, levels - 1 - i), level);
  return rules;
}

Rules open_clip_rules() {
  Rules rules{{{"text_model.embeddings.token_embedding.weight"}, "token_embedding.weight"},
              {{"text_model.embeddings.position_embedding.weight"}, "positional_embedding"},
              {{"text_model.final_layer_norm.*"}, "ln_final.*"},
              {{"text_projection.weight"}, "text_projection", Transform::Transposed},
              {{"text_projection.weight"}, "text_projection.weight"}};
  add(rules, {"text_model.encoder.layers.#.", "transformer.resblocks.#."},
      {{{"layer_norm#.*"}, "ln_#.*"},
       {{"self_attn.q_proj.*", "self_attn.k_proj.*", "self_attn.v_proj.*"}, "attn.in_proj_*"},
       {{"self_attn.out_proj.*"}, "attn.out_proj.*"},
       {{"mlp.fc1.*"}, "mlp.c_fc.*"},
       {{"mlp.fc2.*"}, "mlp.c_proj.*"}});
  return rules;
}

Rules flux_rules() {
  Rules rules{{{"x_embedder.*"}, "img_in.*"},
              {{"context_embedder.*"}, "txt_in.*"},
              {{"norm_out.linear.*"}, "final_layer.adaLN_modulation.1.*", Transform::HalvesSwapped},
              {{"proj_out.*"}, "final_layer.linear.*"}};
  for (const Place& embedder : {Place{"time_text_embed.timestep_embedder.", "time_in."},
                                {"time_text_embed.text_embedder.", "vector_in."},
                                {"time_text_embed.guidance_embedder.", "guidance_in."}})
    add(rules, embedder, {{{"linear_1.*"}, "in_layer.*"}, {{"linear_2.*"}, "out_layer.*"}});

  const Rules norms{{{"q.weight"}, "query_norm.scale"},
                    {{"k.weight"}, "key_norm.scale"},
                    {{"q.weight"}, "query_norm.weight"},  // as ComfyUI saves them
                    {{"k.weight"}, "key_norm.weight"}};
  const Rules feed_forward{{{"net.0.proj.*"}, "0.*"}, {{"net.2.*"}, "2.*"}};

  Rules two{{{"norm1.linear.*"}, "img_mod.lin.*"},
            {{"norm1_context.linear.*"}, "txt_mod.lin.*"},
            {{"attn.to_q.*", "attn.to_k.*", "attn.to_v.*"}, "img_attn.qkv.*"},
            {{"attn.add_q_proj.*", "attn.add_k_proj.*", "attn.add_v_proj.*"}, "txt_attn.qkv.*"},
            {{"attn.to_out.0.*"}, "img_attn.proj.*"},
            {{"attn.to_add_out.*"}, "txt_attn.proj.*"}};
  add(two, {"attn.norm_", "img_attn.norm."}, norms);
  add(two, {"attn.norm_added_", "txt_attn.norm."}, norms);
  add(two, {"ff.", "img_mlp."}, feed_forward);
  add(two, {"ff_context.", "txt_mlp."}, feed_forward);
  add(rules, {"transformer_blocks.#.", "double_blocks.#."}, two);

  Rules one{{{"norm.linear.*"}, "modulation.lin.*"},
            {{"attn.to_q.*", "attn.to_k.*", "attn.to_v.*", "proj_mlp.*"}, "linear1.*"},
            {{"proj_out.*"}, "linear2.*"}};
  add(one, {"attn.norm_", "norm."}, norms);
  add(rules, {"single_transformer_blocks.#.", "single_blocks.#."}, one);
  return rules;
}

Rules rules_of(Network network, const Given& given) {
  switch (network) {
    case Network::Unet:
      return unet_rules(given);
    case Network::Vae:
      return vae_rules(given);
    case Network::OpenClip:
      return open_clip_rules();
    case Network::Flux:
      return flux_rules();
    case Network::WanTransformer:
      return wan_transformer_rules();
    case Network::WanVae:
      return wan_vae_rules(given);
    case Network::Umt5:
      return umt5_rules();
    case Network::ClipVision:
      return clip_vision_rules();
  }
  std::unreachable();
}

}  // namespace

Translation translate_diffusers_names(Network network, const TensorTypes& tensors) {
  const Given given{tensors, &Place::diffusers};
  return translate(rules_of(network, given), given);
}

Translation translate_single_file_names(Network network, const TensorTypes& tensors) {
  const Given given{tensors, &Place::single};
  return translate(rules_of(network, given), given);
}

}  // namespace brume::single_file
