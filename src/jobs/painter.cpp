#include "jobs/painter.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/finite.h"
#include "base/log.h"
#include "base/phase.h"
#include "base/progress.h"
#include "base/random.h"
#include "config/values.h"
#include "diffusion/guidance_cache.h"
#include "formats/image/edges.h"
#include "jobs/batch_axis.h"
#include "jobs/given_size.h"
#include "jobs/hardware.h"
#include "jobs/media_files.h"
#include "jobs/pass_log.h"

namespace brume {
namespace {

template <class Enum>
std::string json_name(Enum value) {
  return std::format("{:?}", Codec<Enum>::write(value));
}

Sampler sampler_for(const Family& family, const Options& options) {
  ModelConfig scheduler = family.scheduler();
  const auto& [prediction, spacing, zero_snr] = options.diffusion_scheduler_config;
  if (prediction) scheduler = scheduler.with("prediction_type", json_name(*prediction));
  if (spacing) scheduler = scheduler.with("timestep_spacing", json_name(*spacing));
  if (zero_snr) scheduler = scheduler.with("rescale_betas_zero_snr", Codec<bool>::write(*zero_snr));
  if (options.time_shift == false && FlowSchedule::is_named_by(scheduler))
    scheduler = FlowSchedule::with_shift(scheduler, 1);
  if (options.time_shift)
    scheduler = scheduler.with("use_dynamic_shifting", Codec<bool>::write(*options.time_shift));
  for (const auto& [key, value] :
       {std::pair{"base_shift", options.base_shift}, {"max_shift", options.max_shift}})
    if (value) scheduler = scheduler.with(key, std::format("{}", *value));
  if ((options.base_shift || options.max_shift) && !scheduler.flag("use_dynamic_shifting", false))
    log::warn("base_shift and max_shift have no effect without time_shift=true.");

  std::optional<SamplerKind> kind = sampler_of_class(scheduler.string("_class_name", ""));
  if (options.sampler) {
    const auto* named = std::ranges::find(kSamplerNames, Codec<Options::Sampler>::write(*options.sampler));
    kind = static_cast<SamplerKind>(named - kSamplerNames.begin());
  }
  if (!kind)
    scheduler.refuse("_class_name",
                     std::format("Brume has no such sampler. Set sampler to one of {:n}", kSamplerNames));
  return make_sampler(*kind, scheduler, options.num_inference_steps, family.flow_steps());
}

Guidance classifier_free_guidance(const Family& family, const Options& options) {
  const bool guides =
      family.guidance() == GuidanceKind::ClassifierFree && options.do_classifier_free_guidance;
  const Guidance guidance{guides ? options.guidance_scale : 1, options.guidance_rescale};
  if (!guidance.active() && (!options.negative_prompt.empty() || options.guidance_rescale > 0)) {
    log::warn("negative_prompt and guidance_rescale have no effect {}.",
              guides ? "unless guidance_scale is above 1" : "without classifier-free guidance");
  }
  if (family.guidance() == GuidanceKind::None && options.given("guidance_scale") &&
      options.guidance_scale > 1)
    log::warn("guidance_scale has no effect on {}.", family.describe());
  if (options.use_cfg_cache && !guidance.active())
    log::warn("use_cfg_cache has no effect without classifier-free guidance.");
  return guidance;
}

std::pair<Array, Array> halves(const Array& batch) {
  Shape shape = batch.shape();
  shape.front() /= 2;
  const Array both = batch.reshape({2, element_count(shape)});
  return {both.row(0).reshape(shape), both.row(1).reshape(shape)};
}

Arrays second_half(Arrays batch) {
  for (auto& [name, values] : batch) values = halves(values).second;
  return batch;
}

}  // namespace

struct Painter::Batch {
  Index first = 0;
  Index size = 0;

  [[nodiscard]] auto numbers() const { return std::views::iota(first, first + size); }
};

Painter::Painter(Engine& engine, const Family& family, const Options& options)
    : engine_(&engine),
      text_engine_(options.train_text_encoder ? &engine : &engine.local()),
      family_(&family),
      options_(&options),
      extent_(family.asked_extent(options)),
      batch_size_(brume::batch_size(options, engine.mesh())),
      latent_shape_(family.latent_shape(
          extent_, options.height || options.width ? "Each of height and width" : "resolution")),
      sampler_(sampler_for(family, options)),
      guidance_(classifier_free_guidance(family, options)),
      text_(*text_engine_, family),
      encoder_(family.autoencoder(engine.local())),
      decoder_(family.autoencoder(engine)),
      denoise_(engine, family, options, sampler_.evaluations) {
  frame_picture(gives_size(options));
}

void Painter::resize(Extent extent) {
  if (std::exchange(extent_, extent) != extent) frame_picture(/*size_is_fixed=*/true);
}

void Painter::frame_picture(bool size_is_fixed) {
  const auto read = [&](const NamedFile& file) {
    const Array picture = read_picture(file, *options_, extent_.size, size_is_fixed, family_->size_unit());
    extent_.size = {picture.shape()[0], picture.shape()[1]};
    return picture;
  };
  if (continues_picture()) {
    if (!options_->image_url)
      fail<InputError>("This model continues a picture. Set image_url to its path or address.");
    first_frame_ = to_signed_unit(read({"image_url", *options_->image_url}));
    encoded_frame_.clear();
  }
  if (family_->has_controlnet()) {
    const Array picture = read({"controlnet_image", options_->controlnet_image.value()});
    control_ = to_signed_unit(options_->controlnet_canny ? canny_edges(picture, {.weak = 100, .strong = 200})
                                                         : picture);
  }
  latent_shape_ = family_->latent_shape(extent_, "The picture's size");
}

Array Painter::noise(Index number) const {
  return Random(options_->seed, "initial latents", 0, number).normal(latent_shape_);
}

// With guidance, the batch holds every picture twice: first under the negative prompt.
Arrays Painter::condition(std::span<const std::string> prompts) {
  const Index negatives = guidance_.active() ? std::ssize(prompts) : 0;
  std::vector<std::string> captions(negatives, options_->negative_prompt);
  captions.append_range(prompts);
  const Arrays tokens = family_->tokenize(captions, Purpose::Sampling);
  Arrays conditioning = timed_pass("encode_text", [&] { return text_({tokens}).front(); });
  if (options_->negative_prompt.empty() && family_->zeroes_empty_negative_prompt()) {
    for (const auto& [name, values] : conditioning)
      for (Index row = 0; row < negatives; ++row) std::ranges::fill(values.row(row).bytes(), std::byte{});
  }
  Arrays alike = family_->condition({extent_.size}, options_->guidance_scale);  // for every row
  if (control_) alike["control"] = *control_;
  if (first_frame_) {
    if (encoded_frame_.empty()) {
      const Array picture = stack({&*first_frame_, 1});
      encoded_frame_ =
          row_of(timed_pass("encode", [&] { return encoder_->condition_on(picture, extent_.frames); }), 0);
    }
    alike.insert_range(encoded_frame_);
  }
  conditioning.merge(stack(std::vector(captions.size(), alike)));
  return conditioning;
}

Array Painter::sample(const Arrays& conditioning, const Array& noise,
                      const std::function<void()>& evaluated) {
  std::optional<GuidanceCache> cache;
  if (options_->use_cfg_cache && guidance_.active()) cache.emplace(sampler_.evaluations, extent_.size.height);
  const Arrays prompted_only = cache ? second_half(conditioning) : Arrays();
  const auto guided = [&](const Array& latents, float timestep, Index step) {
    if (!guidance_.active()) return denoise_(conditioning, latents, timestep, step);
    if (cache && cache->covers(step)) {
      const Array prompted = denoise_(prompted_only, latents, timestep, step);
      return guidance_(cache->unprompted(prompted, step), prompted);
    }
    const auto [unprompted, prompted] =
        halves(denoise_(conditioning, concatenate(std::array{latents, latents}), timestep, step));
    if (cache) cache->keep(unprompted, prompted);
    return guidance_(unprompted, prompted);
  };
  Index step = 0;
  const auto denoise = [&](const Array& latents, float timestep) {
    const Array prediction = guided(latents, timestep, step++);
    evaluated();
    return prediction;
  };
  return sampler_.run(denoise, noise);
}

// Prompts that take more of the text encoder's pieces go apart, since padding would change the others.
std::vector<Painter::Batch> Painter::batches_of(const Commission& commission) const {
  std::vector<Batch> batches;
  std::optional<std::string> latest;
  Index tokens = 0;
  for (Index number = 0; number < commission.count; ++number) {
    const Index before = tokens;
    if (std::string prompt = commission.prompt(number); prompt != latest) {
      tokens = 0;
      latest = std::move(prompt);
      for (const auto& [name, ids] : family_->tokenize({&*latest, 1}, Purpose::Sampling))
        tokens += ids.size();
    }
    if (batches.empty() || batches.back().size == batch_size_ || tokens != before)
      batches.push_back({.first = number});
    ++batches.back().size;
  }
  return batches;
}

// The weights of the encoders and the denoiser take turns, so this encodes the leading batches up to a limit
// of memory.
std::vector<Arrays> Painter::condition_some(const Commission& commission, std::span<const Batch> batches) {
  constexpr Index kMostHeld = Index{1} << 30;  // bytes
  load_frozen(*text_engine_, *family_, {Role::TextEncoder});
  if (continues_picture()) load_frozen(engine_->local(), *family_, {Role::ImageEncoder});
  std::vector<Arrays> encoded;
  std::vector<std::string> before;
  for (Index held = 0; const Batch& batch : batches) {
    const std::vector prompts(std::from_range, batch.numbers() | std::views::transform(commission.prompt));
    const bool is_new = std::exchange(before, prompts) != prompts;
    if (is_new && held >= kMostHeld) break;
    encoded.push_back(is_new ? condition(prompts) : encoded.back());
    if (is_new)
      for (const auto& [name, values] : encoded.back()) held += values.type().bytes();
  }
  release_frozen(*text_engine_, *family_, {Role::TextEncoder});
  release_frozen(engine_->local(), *family_, {Role::ImageEncoder});
  return encoded;
}

void Painter::paint(const Commission& commission, const std::function<void(Index, const Array&)>& receive) {
  const std::vector<Batch> batches = batches_of(commission);
  std::optional<Progress> progress;
  Index done = 0;
  for (std::span left = batches; !left.empty();) {
    const std::vector<Arrays> encoded = condition_some(commission, left);
    load_frozen(*engine_, *family_, {Role::Denoiser});
    if (commission.decodes) load_frozen(*engine_, *family_, {Role::ImageDecoder});
    enter_phase("sampling");
    if (!progress) progress.emplace("Sampling", std::ssize(batches) * sampler_.evaluations);
    for (const auto& [batch, conditioning] : std::views::zip(left, encoded)) {
      const std::vector rows(std::from_range, batch.numbers() | std::views::transform(commission.noise));
      const Array latents = sample(conditioning, stack(rows), [&] { progress->update(++done); });
      if (!is_finite(latents))
        fail("Sampling gave values that are not finite. Check the weights, and lower guidance_scale.");
      for (Index i = 0; i < batch.size; ++i) receive(batch.first + i, latents.row(i));
    }
    release_frozen(*engine_, *family_, {Role::Denoiser, Role::ImageDecoder});
    left = left.subspan(encoded.size());
  }
}

Array Painter::decode(const Array& latents, std::optional<Index> tile) {
  return timed_pass("decode", [&] { return decoder_->decode(stack({&latents, 1}), tile).row(0); });
}

}  // namespace brume
