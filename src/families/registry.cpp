#include <array>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "config/lora_list.h"
#include "families/flux/flux.h"
#include "families/sd/stable_diffusion.h"
#include "families/sdxl/sdxl.h"
#include "families/wan/wan.h"

namespace brume {
namespace {

struct Entry {
  std::string_view pipeline;  // the _class_name of model_index.json
  std::unique_ptr<Family> (*open)(const StoredModel&, const Options&, Purpose);
};

constexpr auto kFamilies = std::to_array<Entry>({
    {"StableDiffusionPipeline", open_stable_diffusion},
    {"FlaxStableDiffusionPipeline", open_stable_diffusion},
    {"StableDiffusionXLPipeline", open_sdxl},
    {"FlaxStableDiffusionXLPipeline", open_sdxl},
    {"FluxPipeline", open_flux},
    {"WanPipeline", open_wan},
    {"WanImageToVideoPipeline", open_wan},
});

StoredModel with_controlnet(StoredModel model, const Options& options, Purpose purpose,
                            const HubAccess& access) {
  const std::optional<std::string>& name = options.controlnet_model_name_or_path;
  if (!name) return model;
  if (!model.parts.contains("unet"))
    fail<InputError>(
        "ControlNets are for SD and SDXL, and {} is neither. Leave controlnet_model_name_or_path unset.",
        model.name);
  if (purpose == Purpose::Training)
    log::info("The ControlNet is for `brume generate` alone. Training and its previews go without it.");
  else
    model.parts.emplace("controlnet", read_part_folder(ModelFolder::open(*name, access)));
  return model;
}

}  // namespace

PublishedShapes published_shapes() {
  PublishedShapes all;
  for (const auto of_family : {published_stable_diffusion, published_sdxl, published_flux, published_wan})
    all.append_range(of_family());
  return all;
}

std::unique_ptr<Family> open_family(const StoredModel& model, const Options& options, Purpose purpose) {
  const auto* entry = std::ranges::find(kFamilies, model.index.string("_class_name", ""), &Entry::pipeline);
  if (entry == kFamilies.end())
    model.index.refuse("_class_name", std::format("Brume reads only {:n}",
                                                  std::views::transform(kFamilies, &Entry::pipeline)));
  const bool training = purpose == Purpose::Training;
  const HubAccess access{.token = options.hub_token()};
  std::unique_ptr<Family> family =
      entry->open(with_controlnet(model, options, purpose, access), options, purpose);
  if (training && options.lora && !options.trains_lora()) {
    fail<InputError>(
        "lora would be left out of the model that this run writes. To train that LoRA further, set "
        "lora_init; to train all the weights from there, first merge it with `brume export MODEL DEST --lora "
        "FILE`.");
  }
  if (!training && options.quantization != Options::Quantization::None)
    log::info("quantization is for training steps alone. Here the model multiplies in activations_dtype.");
  if (training && options.trains_lora()) family->add_own_lora();
  for (const auto& [file, strength] : parse_lora_list(options.lora.value_or(""))) {
    log::info("Applying {} at strength {}", file, strength);
    family->apply_lora(open_lora_file(file, access), strength);
  }
  family->set_streamed([](const Component& component) { return component.role == Role::Denoiser; },
                       options.stream_weights.value_or(false));
  return family;
}

}  // namespace brume
