#include "formats/single_file/names.h"

#include <algorithm>
#include <format>
#include <optional>
#include <ranges>
#include <utility>

namespace brume::single_file {
namespace {

constexpr Index kMostBlocks = 32;  // levels of a network, and blocks of a level

// Patterns, in which '#' is a number and '*' is "weight" or "bias". Where two rules have the same diffusers
// names, both are read and the first is written.
struct Rule {
  std::vector<std::string> diffusers;
  std::string single;
  Transform transform = Transform::None;
};
using Rules = std::vector<Rule>;

// The same prefix under both kinds of names.
struct Place {
  std::string diffusers;
  std::string single;
};

void add(Rules& all, const Place& at, const Rules& inside) {
  for (Rule rule : inside) {
    for (std::string& piece : rule.diffusers) piece.insert(0, at.diffusers);
    rule.single.insert(0, at.single);
    all.push_back(std::move(rule));
  }
}

// The tensors being translated, under either kind of names.
struct Given {
  const TensorTypes& tensors;
  std::string Place::* side;

  bool has(const Place& at) const {
    const auto next = tensors.lower_bound(at.*side);
    return next != tensors.end() && next->first.starts_with(at.*side);
  }
};

const Rules kUnetResnet{{{"norm1.*"}, "in_layers.0.*"},          {{"conv1.*"}, "in_layers.2.*"},
                        {{"time_emb_proj.*"}, "emb_layers.1.*"}, {{"norm2.*"}, "out_layers.0.*"},
                        {{"conv2.*"}, "out_layers.3.*"},         {{"conv_shortcut.*"}, "skip_connection.*"}};

Rules unchanged(std::initializer_list<const char*> patterns) {
  Rules rules;
  for (const char* pattern : patterns) rules.push_back({{pattern}, pattern});
  return rules;
}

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
  }
  std::unreachable();
}

using Wildcards = std::vector<std::string_view>;

std::optional<Wildcards> match(std::string_view pattern, std::string_view name) {
  Wildcards found;
  for (const char letter : pattern) {
    std::size_t length = name.starts_with(letter) ? 1 : 0;
    if (letter == '#') length = std::min(name.find_first_not_of("0123456789"), name.size());
    if (letter == '*') length = name == "weight" || name == "bias" ? name.size() : 0;
    if (length == 0) return std::nullopt;
    if (letter == '#' || letter == '*') found.push_back(name.substr(0, length));
    name.remove_prefix(length);
  }
  return name.empty() ? std::optional(found) : std::nullopt;
}

std::string filled(std::string_view pattern, const Wildcards& wildcards) {
  std::string name;
  for (auto next = wildcards.begin(); const char letter : pattern)
    name += letter == '#' || letter == '*' ? *next++ : std::string_view(&letter, 1);
  return name;
}

// Adds the recipe of the first rule that has the name, if there is one.
bool apply(const Rules& rules, const Given& given, const std::string& name, Translation& translation) {
  for (const Rule& rule : rules) {
    const auto patterns =
        given.side == &Place::single ? std::span(&rule.single, 1) : std::span(rule.diffusers);
    for (const std::string& pattern : patterns) {
      const std::optional<Wildcards> wildcards = match(pattern, name);
      if (!wildcards) continue;
      Recipe recipe{.transform = rule.transform};
      for (const std::string& piece : rule.diffusers) recipe.pieces.push_back(filled(piece, *wildcards));
      translation.recipes[filled(rule.single, *wildcards)] = std::move(recipe);
      return true;
    }
  }
  return false;
}

Translation translate(Network network, const Given& given) {
  const Rules rules = rules_of(network, given);
  Translation translation;
  for (const auto& [name, type] : given.tensors)
    if (!apply(rules, given, name, translation)) translation.strangers.push_back(name);
  return translation;
}

}  // namespace

Translation translate_diffusers_names(Network network, const TensorTypes& tensors) {
  return translate(network, {tensors, &Place::diffusers});
}

Translation translate_single_file_names(Network network, const TensorTypes& tensors) {
  return translate(network, {tensors, &Place::single});
}

}  // namespace brume::single_file
