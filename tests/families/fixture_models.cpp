#include "fixture_models.h"

#include <cmath>

#include "base/safetensors.h"
#include "engine/native/native_engine.h"
#include "support/engines.h"
#include "support/files.h"

namespace brume::testing {

Arrays read_reference(const std::string& name) {
  return SafetensorsFile(fixture("models/reference/" + name + ".safetensors")).read_all();
}

std::unique_ptr<Family> open_fixture(const std::string& name, const std::string& dtype,
                                     std::vector<std::string> keys) {
  const std::string model = name.substr(0, name.find('-'));
  const Path folder = fixture(model.starts_with("wan_") ? "wan/" + model.substr(4) : "models/" + model);
  keys.insert(keys.end(), {"pretrained_model_name_or_path=" + folder.string(), "weights_dtype=" + dtype,
                           "activations_dtype=" + dtype});
  if (name.ends_with("-lora")) keys.push_back("lora_init=" + fixture("models/reference/" + name).string());
  const Options options = load_options("sd15", keys);
  return open_family(open_pretrained(options), options, Purpose::Training);
}

std::unique_ptr<Engine> engine_with(const Family& family, const std::string& engine) {
  auto made = engine == "xla" ? make_xla_engine(xla_under_test()) : make_native_engine({.bfloat16 = true});
  for (const Component& component : family.components()) component.load(*made, 0);
  return made;
}

Arrays run_vae(const Family& family, Autoencoder& vae, const Array& pixels, const Array& latents) {
  const ModelConfig& config = family.pretrained().part("vae").config;
  const Index channels = family.latent_channels();
  std::vector<double> centres = config.numbers("latents_mean");
  std::vector<double> spreads = config.numbers("latents_std");
  centres.resize(channels, config.number("shift_factor", 0));
  spreads.resize(channels, 1 / config.number("scaling_factor", 0.18215));

  const Arrays encoded = vae.encode(pixels);
  const auto means = encoded.at("mean").to_vector<double>();
  const auto deviations = encoded.at("deviation").to_vector<double>();
  std::vector<double> moments;
  for (Index first = 0; first < std::ssize(means); first += channels) {
    for (Index c = 0; c < channels; ++c) moments.push_back(means[first + c] * spreads[c] + centres[c]);
    for (Index c = 0; c < channels; ++c) moments.push_back(2 * std::log(deviations[first + c] * spreads[c]));
  }
  Shape shape = encoded.at("mean").shape();
  shape.back() *= 2;

  auto scaled = latents.to_vector<double>();
  for (Index i = 0; i < latents.size(); ++i)
    scaled[i] = (scaled[i] - centres[i % channels]) / spreads[i % channels];
  return {{"moments", Array::of(shape, moments)},
          {"decoded", vae.decode(Array::of(latents.shape(), scaled).to(DType::F32))}};
}

}  // namespace brume::testing
