#include "formats/single_file/recognition.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "formats/single_file/contents.h"
#include "formats/single_file/tensors.h"

namespace brume::single_file {
namespace {

constexpr Index kInpaintingChannels = 9;        // noisy latents, a mask, and the masked image's latents
constexpr Index kRefinerConditionWidth = 2560;  // pooled text and five numbers, where SDXL has six

void refuse_image_inputs(const StoredTensors& denoiser, const std::string& first, const std::string& last) {
  const Index in = extent_of(denoiser, first, 1);
  const Index out = extent_of(denoiser, last, 0);
  if (in <= out) return;
  fail<InputError>(
      "{} is {}: it takes {} channels and gives {}. Brume implements only models that draw from text alone.",
      denoiser.where,
      in == kInpaintingChannels ? "an inpainting model" : "an inpainting or image-guided model", in, out);
}

Kind kind_of_unet(const StoredTensors& unet) {
  refuse_image_inputs(unet, "conv_in.weight", "conv_out.weight");
  if (const std::string condition = "add_embedding.linear_1.weight"; unet.types.contains(condition)) {
    if (extent_of(unet, condition, 1) == kRefinerConditionWidth) {
      fail<InputError>("{} is SDXL's refiner, which only finishes another model's images. Use a base model.",
                       unet.where);
    }
    return Kind::Sdxl;
  }
  const bool linear = std::ranges::any_of(unet.types, [](const auto& entry) {
    return entry.first.ends_with(".proj_in.weight") && entry.second.shape.size() == 2;
  });
  return linear ? Kind::Sd2 : Kind::Sd1;
}

Kind kind_of_wan(const StoredTensors& transformer) {
  if (transformer.types.contains("condition_embedder.image_embedder.norm1.weight")) return Kind::WanImage;
  const std::string first = "patch_embedding.weight";
  const Index in = extent_of(transformer, first, 1);
  const Index patch = transformer.types.at(first).size() / extent_of(transformer, first, 0) / in;
  if (in * patch > extent_of(transformer, "proj_out.weight", 0)) {
    fail<InputError>(
        "{} takes {} channels, more than it gives, and has no image encoder's layers. It is Wan 2.2's "
        "image-to-video model or a control model, and Brume implements neither.",
        transformer.where, in);
  }
  return Kind::WanText;
}

}  // namespace

Kind recognise(const Networks& networks, const std::string& where) {
  if (networks.contains("unet")) return kind_of_unet(networks.at("unet"));
  if (networks.contains("transformer")) {
    if (is_of_wan(networks.at("transformer").types)) return kind_of_wan(networks.at("transformer"));
    refuse_image_inputs(networks.at("transformer"), "x_embedder.weight", "proj_out.weight");
    return Kind::Flux;
  }
  if (networks.size() == 1 && networks.contains("vae"))
    fail<InputError>("{} is a VAE, not a whole model. Name a model, and give this file as `vae`.", where);
  fail<InputError>("{} has no UNet or transformer, only {:n}. Name a whole model.", where,
                   std::views::keys(networks));
}

void check_family(const StoredTensors& network, const std::string& which, const StoredModel& model) {
  if (is_of_wan(network.types) != is_wan(kind_of(model)))
    fail<InputError>("{} is the {} of another family than that of {}.", network.where, which, model.name);
  if (which == "unet") {
    const Kind kind = kind_of_unet(network);
    if (kind != kind_of(model)) {
      fail<InputError>(
          "{} is a UNet of {}, and {} is of another family. Use the preset that it was made for.",
          network.where, name_of(kind), model.name);
    }
  }
}

}  // namespace brume::single_file
