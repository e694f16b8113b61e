#include "formats/orbax/weights.h"

#include <algorithm>
#include <ranges>

#include "base/model_config.h"
#include "formats/flax_names.h"
#include "formats/orbax/zarr_array.h"
#include "formats/single_file/contents.h"
#include "formats/single_file/rules.h"
#include "formats/single_file/tensors.h"

namespace brume::orbax {
namespace {

using single_file::add;
using single_file::Place;
using single_file::Rules;
using single_file::unchanged;

Rules flux_rules() {
  Rules rules{{{"x_embedder.*"}, "img_in.*"},
              {{"context_embedder.*"}, "txt_in.*"},
              {{"norm_out.linear.*"}, "norm_out.linear.*"},
              {{"norm_out.linear.*"},
               "norm_out.Dense_0.*",
               single_file::Transform::HalvesSwapped},  // in earlier versions
              {{"proj_out.*"}, "proj_out.*"}};
  add(rules, {"time_text_embed.", "time_text_embed."},
      {{{"timestep_embedder.linear_#.*"}, "FlaxTimestepEmbedding_0.linear_#.*"},
       {{"guidance_embedder.linear_#.*"}, "FlaxTimestepEmbedding_1.linear_#.*"},
       {{"text_embedder.linear_#.*"}, "PixArtAlphaTextProjection_0.linear_#.*"}});
  const Rules norms{{{"q.*"}, "query_norm.*"}, {{"k.*"}, "key_norm.*"}};
  const Rules feed_forward{{{"net.0.proj.*"}, "layers_0.*"}, {{"net.2.*"}, "layers_2.*"}};

  Rules two{{{"norm1.linear.*"}, "img_norm1.lin.*"},
            {{"norm1_context.linear.*"}, "txt_norm1.lin.*"},
            {{"attn.to_q.*", "attn.to_k.*", "attn.to_v.*"}, "attn.i_qkv.*"},
            {{"attn.add_q_proj.*", "attn.add_k_proj.*", "attn.add_v_proj.*"}, "attn.e_qkv.*"},
            {{"attn.to_out.0.*"}, "attn.i_proj.*"},
            {{"attn.to_add_out.*"}, "attn.e_proj.*"}};
  add(two, {"attn.norm_", "attn."}, norms);
  add(two, {"attn.norm_added_", "attn.encoder_"}, norms);
  add(two, {"ff.", "img_mlp."}, feed_forward);
  add(two, {"ff_context.", "txt_mlp."}, feed_forward);
  add(rules, {"transformer_blocks.#.", "double_blocks.#."}, two);

  Rules one{
      {{"norm.linear.*"}, "norm.lin.*"},
      {{"attn.to_q.*", "attn.to_k.*", "attn.to_v.*"}, "lin_qkv.*"},
      {{"proj_mlp.*"}, "mlp_and_out.lin_mlp.*"},
      {{"proj_out.*"}, "mlp_and_out.linear2.*"},
      {{"attn.to_q.*", "attn.to_k.*", "attn.to_v.*", "proj_mlp.*"}, "linear1.*"},  // in earlier versions
      {{"proj_out.*"}, "linear2.*"}};
  add(one, {"attn.norm_", "attn."}, norms);
  add(rules, {"single_transformer_blocks.#.", "single_blocks.#."}, one);
  return rules;
}

Rules wan_rules() {
  Rules rules = unchanged({"patch_embedding.*", "proj_out.*", "scale_shift_table"});
  Rules embedder = unchanged({"time_embedder.linear_#.*", "time_proj.*", "text_embedder.linear_#.*"});
  add(embedder, {"image_embedder.", "image_embedder."},
      {{{"norm#.*"}, "norm#.layer_norm.*"},
       {{"ff.net.0.proj.*"}, "ff.net.0.*"},
       {{"ff.net.2.*"}, "ff.net.2.*"}});
  add(rules, {"condition_embedder.", "condition_embedder."}, embedder);

  Rules attention = unchanged({"norm_q.*", "norm_k.*", "add_k_proj.*", "add_v_proj.*", "norm_added_k.*"});
  for (const Place& layer :
       {Place{"to_q.", "query."}, {"to_k.", "key."}, {"to_v.", "value."}, {"to_out.0.", "proj_attn."}})
    add(attention, layer, unchanged({"*"}));
  Rules block{{{"scale_shift_table"}, "adaln_scale_shift_table"},
              {{"norm2.*"}, "norm2.layer_norm.*"},
              {{"ffn.net.0.proj.*"}, "ffn.act_fn.proj.*"},
              {{"ffn.net.2.*"}, "ffn.proj_out.*"}};
  add(block, {"attn#.", "attn#."}, attention);
  add(rules, {"blocks.#.", "blocks.#."}, block);
  return rules;
}

StoredTensors translated(const StoredTensors& stored, const Rules& rules) {
  const single_file::Translation translation = translate(rules, {stored.types, &Place::single});
  if (!translation.strangers.empty())
    fail<InputError>("{} has {} tensors that are no part of Flux or Wan 2.1:{}", stored.where,
                     translation.strangers.size(), single_file::listed(translation.strangers));
  return separated(stored, translation);
}

// With scan_layers, each weight of all blocks is one stack. This gives the names before and after a block's
// number.
std::optional<std::pair<std::string, std::string>> around_number(const std::string& name) {
  const std::size_t end = name.find('/');
  if (end == std::string::npos) return std::nullopt;
  const std::string list = name.substr(0, end);
  if (list == "blocks" && name.find_first_of("0123456789") != end + 1) return {{list, name.substr(end)}};
  const std::size_t after_class = name.find('/', end + 1);
  constexpr std::string_view kScanned = "scanned_";
  if (!list.starts_with(kScanned) || after_class == std::string::npos) return std::nullopt;
  return {{list.substr(kScanned.size()), name.substr(after_class)}};
}

// By their places in Flax's tree: "blocks/3/ffn/proj_out/kernel".
StoredTensors parameters_in(const std::shared_ptr<const Database>& database) {
  const auto keys = std::views::keys(database->values());
  const bool is_train_state =
      std::ranges::any_of(keys, [](const std::string& key) { return key.starts_with("params."); });
  const std::string_view prefix = is_train_state ? "params." : "";
  StoredTensors stored{.where = database->folder()};
  const auto readers = std::make_shared<std::map<std::string, std::function<Array()>>>();
  for (const std::string& key : keys) {
    if (!key.starts_with(prefix) || !key.ends_with(ZarrArray::kHeader)) continue;
    const std::string dotted = key.substr(0, key.size() - ZarrArray::kHeader.size());
    std::string name = dotted.substr(prefix.size());
    if (name.ends_with(".value")) name.erase(name.rfind('.'));  // of one of NNX's variables
    std::ranges::replace(name, '.', '/');
    const auto array = std::make_shared<ZarrArray>(database, dotted);
    const auto& [dtype, shape] = array->type();
    const auto stack = shape.front() <= ModelConfig::kDepth.most ? around_number(name) : std::nullopt;
    for (Index i = 0; stack && i < shape.front(); ++i) {
      const std::string layer = std::format("{}/{}{}", stack->first, i, stack->second);
      stored.types[layer] = {dtype, {shape.begin() + 1, shape.end()}};
      (*readers)[layer] = [array, i] { return array->row(i); };
    }
    if (stack) continue;
    stored.types[name] = array->type();
    (*readers)[name] = [array] { return array->whole(); };
  }
  if (stored.types.empty())
    fail<InputError>(
        "{} holds no weights in Zarr's second format, which is the one that MaxDiffusion writes.",
        stored.where);
  stored.read = [readers](const std::string& name) { return readers->at(name)(); };
  return stored;
}

}  // namespace

StoredTensors open_weights(const std::shared_ptr<const Database>& item) {
  const StoredTensors stored = tensors_from_flax(parameters_in(item));
  const Path name = Path(item->folder()).filename();
  if (name == "flux_state") return translated(stored, flux_rules());
  return name == "wan_state" ? translated(stored, wan_rules()) : stored;
}

}  // namespace brume::orbax
