#include "jobs/painter.h"

#include "base/log.h"
#include "base/random.h"
#include "config/values.h"
#include "jobs/hardware.h"

namespace brume {
namespace {

template <class Enum>
std::string json_name(Enum value) {
  return std::format("{:?}", Codec<Enum>::write(value));
}

Sampler sampler_for(ModelConfig scheduler, const Options& options) {
  const auto& [prediction, spacing, zero_snr] = options.diffusion_scheduler_config;
  if (prediction) scheduler = scheduler.with("prediction_type", json_name(*prediction));
  if (spacing) scheduler = scheduler.with("timestep_spacing", json_name(*spacing));
  if (zero_snr) scheduler = scheduler.with("rescale_betas_zero_snr", Codec<bool>::write(*zero_snr));

  std::optional<SamplerKind> kind = sampler_of_class(scheduler.string("_class_name", ""));
  if (options.sampler) {
    const auto* named = std::ranges::find(kSamplerNames, Codec<Options::Sampler>::write(*options.sampler));
    kind = static_cast<SamplerKind>(named - kSamplerNames.begin());
  }
  if (!kind)
    scheduler.refuse("_class_name",
                     std::format("Brume has no such sampler. Set sampler to one of {:n}", kSamplerNames));
  return make_sampler(*kind, scheduler, options.num_inference_steps);
}

}  // namespace

Painter::Painter(Engine& engine, const Family& family, const Options& options)
    : options_(&options),
      batch_size_(brume::batch_size(options, engine.mesh())),
      latent_shape_(family.latent_shape(
          options.height.value_or(options.resolution), options.width.value_or(options.resolution),
          options.height || options.width ? "Each of height and width" : "resolution")),
      sampler_(sampler_for(family.scheduler(), options)),
      guidance_{.scale = options.guidance_scale, .rescale = options.guidance_rescale},
      encoders_(engine, family),
      denoise_(engine, "denoise",
               [&family](const NamedTensors& in) {
                 return NamedTensors{
                     {"prediction", family.denoise(in.at("noisy_latents"), in.at("timesteps"), in)}};
               }),
      decode_(engine, "decode", [&family](const NamedTensors& in) {
        return NamedTensors{{"pixels", family.decode(in.at("latents"))}};
      }) {
  if (!guidance_.active() && (!options.negative_prompt.empty() || options.guidance_rescale > 0))
    log::warn("negative_prompt and guidance_rescale have no effect unless guidance_scale is above 1.");
}

Array Painter::noise(Index number) const {
  return Random(options_->seed, "initial latents", 0, number).normal(latent_shape_);
}

Array Painter::sample(std::span<const std::string> prompts, const Array& noise,
                      const std::function<void()>& evaluated) {
  // With guidance, the batch holds every picture twice: first under the negative prompt.
  const Index copies = guidance_.active() ? 2 : 1;
  std::vector<std::string> captions((copies - 1) * prompts.size(), options_->negative_prompt);
  captions.append_range(prompts);
  Arrays inputs = encoders_.text(encoders_.tokenize(captions));
  const auto denoise = [&](const Array& latents, float timestep) {
    inputs["noisy_latents"] = concatenate(std::vector(copies, latents));
    inputs["timesteps"] = Array::of({std::ssize(captions)}, std::vector(captions.size(), timestep));
    const Array predictions = denoise_(inputs).at("prediction").reshape({copies, latents.size()});
    evaluated();
    const auto copy = [&](Index i) { return predictions.row(i).reshape(latents.shape()); };
    return guidance_.active() ? guidance_(copy(0), copy(1)) : copy(0);
  };
  return sampler_.run(denoise, noise);
}

Array Painter::decode(const Array& latents) {
  return decode_({{"latents", stack({&latents, 1})}}).at("pixels").row(0);
}

}  // namespace brume
