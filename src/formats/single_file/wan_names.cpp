#include "formats/single_file/wan_names.h"

#include <format>

namespace brume::single_file {

Rules wan_transformer_rules() {
  Rules rules{{{"patch_embedding.*"}, "patch_embedding.*"},
              {{"condition_embedder.time_proj.*"}, "time_projection.1.*"},
              {{"scale_shift_table"}, "head.modulation"},
              {{"proj_out.*"}, "head.head.*"}};
  for (const Place& embedder : {Place{"condition_embedder.time_embedder.", "time_embedding."},
                                {"condition_embedder.text_embedder.", "text_embedding."}})
    add(rules, embedder, {{{"linear_1.*"}, "0.*"}, {{"linear_2.*"}, "2.*"}});
  add(rules, {"condition_embedder.image_embedder.", "img_emb.proj."},
      {{{"norm1.*"}, "0.*"}, {{"ff.net.0.proj.*"}, "1.*"}, {{"ff.net.2.*"}, "3.*"}, {{"norm2.*"}, "4.*"}});

  Rules attention = unchanged({"norm_q.weight", "norm_k.weight"});
  attention.append_range(
      Rules{{{"to_q.*"}, "q.*"}, {{"to_k.*"}, "k.*"}, {{"to_v.*"}, "v.*"}, {{"to_out.0.*"}, "o.*"}});
  Rules block{{{"scale_shift_table"}, "modulation"},
              {{"norm2.*"}, "norm3.*"},  // the two count their norms in different orders
              {{"attn2.add_k_proj.*"}, "cross_attn.k_img.*"},
              {{"attn2.add_v_proj.*"}, "cross_attn.v_img.*"},
              {{"attn2.norm_added_k.weight"}, "cross_attn.norm_k_img.weight"},
              {{"ffn.net.0.proj.*"}, "ffn.0.*"},
              {{"ffn.net.2.*"}, "ffn.2.*"}};
  add(block, {"attn1.", "self_attn."}, attention);
  add(block, {"attn2.", "cross_attn."}, attention);
  add(rules, {"blocks.#.", "blocks.#."}, block);
  return rules;
}

Rules wan_vae_rules(const Given& given) {
  const Rules resnet{{{"norm1.gamma"}, "residual.0.gamma"},
                     {{"conv1.*"}, "residual.2.*"},
                     {{"norm2.gamma"}, "residual.3.gamma"},
                     {{"conv2.*"}, "residual.6.*"},
                     {{"conv_shortcut.*"}, "shortcut.*"}};
  const Rules resampler = unchanged({"resample.1.*", "time_conv.*"});

  Rules half{{{"conv_in.*"}, "conv1.*"}, {{"norm_out.gamma"}, "head.0.gamma"}, {{"conv_out.*"}, "head.2.*"}};
  add(half, {"mid_block.resnets.0.", "middle.0."}, resnet);
  add(half, {"mid_block.attentions.0.", "middle.1."}, unchanged({"norm.gamma", "to_qkv.*", "proj.*"}));
  add(half, {"mid_block.resnets.1.", "middle.2."}, resnet);

  Rules rules{{{"quant_conv.*"}, "conv1.*"}, {{"post_quant_conv.*"}, "conv2.*"}};
  add(rules, {"encoder.", "encoder."}, half);
  add(rules, {"decoder.", "decoder."}, half);
  for (const Rules& layer : {resnet, resampler})
    add(rules, {"encoder.down_blocks.#.", "encoder.downsamples.#."}, layer);

  // The makers number the decoder's layers in one row, and diffusers by level.
  Index level = 0;
  Index layer = 0;
  const auto at = [&](std::string_view diffusers, std::string_view single = "") {
    return Place{std::format("decoder.up_blocks.{}.{}", level, diffusers),
                 std::format("decoder.upsamples.{}.{}", layer, single)};
  };
  for (; level < kMostBlocks; ++level, ++layer) {
    for (Index i = 0; i < kMostBlocks && given.has(at(std::format("resnets.{}.", i), "residual.")); ++layer)
      add(rules, at(std::format("resnets.{}.", i++)), resnet);
    if (!given.has(at("upsamplers.0.", "resample."))) break;
    add(rules, at("upsamplers.0."), resampler);
  }
  return rules;
}

Rules umt5_rules() {
  Rules block{{{"0.layer_norm.weight"}, "norm1.weight"},
              {{"0.SelfAttention.relative_attention_bias.weight"}, "pos_embedding.embedding.weight"},
              {{"1.layer_norm.weight"}, "norm2.weight"}};
  add(block, {"0.SelfAttention.", "attn."}, unchanged({"q.weight", "k.weight", "v.weight", "o.weight"}));
  add(block, {"1.DenseReluDense.", "ffn."},
      {{{"wi_0.weight"}, "gate.0.weight"}, {{"wi_1.weight"}, "fc1.weight"}, {{"wo.weight"}, "fc2.weight"}});
  Rules rules{{{"shared.weight"}, "token_embedding.weight"},
              {{"encoder.final_layer_norm.weight"}, "norm.weight"}};
  add(rules, {"encoder.block.#.layer.", "blocks.#."}, block);
  return rules;
}

Rules clip_vision_rules() {
  Rules rules{{{"visual_projection.weight"}, "head", Transform::Transposed}};
  add(rules, {"vision_model.", ""},
      {{{"embeddings.class_embedding"}, "cls_embedding", Transform::AsBatch},
       {{"embeddings.position_embedding.weight"}, "pos_embedding", Transform::AsBatch},
       {{"embeddings.patch_embedding.weight"}, "patch_embedding.weight"},
       {{"pre_layrnorm.*"}, "pre_norm.*"},
       {{"post_layernorm.*"}, "post_norm.*"}});
  add(rules, {"vision_model.encoder.layers.#.", "transformer.#."},
      {{{"layer_norm#.*"}, "norm#.*"},
       {{"self_attn.q_proj.*", "self_attn.k_proj.*", "self_attn.v_proj.*"}, "attn.to_qkv.*"},
       {{"self_attn.out_proj.*"}, "attn.proj.*"},
       {{"mlp.fc1.*"}, "mlp.0.*"},
       {{"mlp.fc2.*"}, "mlp.2.*"}});
  return rules;
}

}  // namespace brume::single_file
