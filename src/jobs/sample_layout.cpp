#include "jobs/sample_layout.h"

#include <array>

#include "base/error.h"

namespace brume {

SampleLayout::SampleLayout(const Family& family, const Options& options)
    : family_(&family), options_(&options), frame_(family.asked_extent(options)) {
  if (!family.frames_per_latent()) frame_.size = {options.resolution, options.resolution};
  Graph graph;  // traced only for its shapes
  NamedTensors tokens;
  for (const auto& [name, ids] : family.tokenize(std::array{std::string()}, Purpose::Training)) {
    tokens[name] = graph.input(name, ids.type());
    tokens_[name] = ids.row(0).type();
  }
  for (const auto& [name, tensor] : family.encode_text(tokens))
    text_[name] = {tensor.type().dtype, {tensor.shape().begin() + 1, tensor.shape().end()}};
  for (const auto& [name, values] : family.condition({}, 0)) settings_[name] = values.type();

  if (options.dataset_type == Options::DatasetType::Synthetic) override_synthetic_sizes();
  std::ignore = latents(frame_);
}

void SampleLayout::override_synthetic_sizes() {
  const Options& all = *options_;
  frame_.size = {all.synthetic_override_height.value_or(frame_.size.height),
                 all.synthetic_override_width.value_or(frame_.size.width)};
  if (family_->frames_per_latent()) frame_.frames = all.synthetic_override_num_frames.value_or(frame_.frames);
  Shape& text = text_.at("text").shape;
  const auto require = [](std::string_view key, std::optional<Index> asked, Index needed) {
    if (asked.value_or(needed) != needed)
      fail<InputError>("synthetic_override_{} is {}, but this model can take only {}. Leave it unset.", key,
                       *asked, needed);
  };
  require("num_frames", all.synthetic_override_num_frames, frame_.frames);
  require("vae_scale_factor_temporal", all.synthetic_override_vae_scale_factor_temporal,
          family_->frames_per_latent().value_or(1));
  require("num_channels_latents", all.synthetic_override_num_channels_latents, latents(frame_).back());
  require("text_embed_dim", all.synthetic_override_text_embed_dim, text.back());
  if (!all.cache_latents_text_encoder_outputs) {  // the encoders then run, and decide these
    require("max_sequence_length", all.synthetic_override_max_sequence_length, text.front());
    require("vae_scale_factor_spatial", all.synthetic_override_vae_scale_factor_spatial,
            family_->downscale());
  }
  text.front() = all.synthetic_override_max_sequence_length.value_or(text.front());
}

std::optional<ClipRule> SampleLayout::clips() const {
  return family_->frames_per_latent().transform([&](Index unit) { return ClipRule{unit, frame_.frames}; });
}

Shape SampleLayout::pixels(Extent bucket) const {
  Shape shape{bucket.size.height, bucket.size.width, 3};
  if (clips()) shape.insert(shape.begin(), bucket.frames);
  return shape;
}

Shape SampleLayout::latents(Extent bucket) const {
  const Options& all = *options_;
  std::string_view key = clips() && (all.height || all.width) ? "Each of height and width" : "resolution";
  if (all.dataset_type == Options::DatasetType::Synthetic) {
    const Index own = family_->downscale();
    const Index asked = all.synthetic_override_vae_scale_factor_spatial.value_or(own);
    for (Index* side : {&bucket.size.height, &bucket.size.width})
      if (asked != own) *side = ceil_div(*side, asked) * own;
    if (all.synthetic_override_height || all.synthetic_override_width)
      key = "Each of synthetic_override_height and _width";
  }
  return family_->latent_shape(bucket, key);
}

Shape SampleLayout::mask(Extent bucket) const {
  Shape shape = latents({bucket.size});
  shape.back() = 1;
  return shape;
}

TensorTypes SampleLayout::conditioning(Extent bucket) const {
  TensorTypes types = options_->train_text_encoder ? tokens_ : text_;
  types.insert_range(settings_);
  types.merge(family_->first_frame_conditioning(family_->extent_of(latents(bucket))));
  if (options_->masked_loss) types["loss_mask"] = {DType::F32, mask(bucket)};
  return types;
}

}  // namespace brume
