// Stable Diffusion against the results that tests/fixtures/make_model_fixtures.py got from diffusers.
#include <algorithm>
#include <ranges>

#include "diffusion/train_step.h"
#include "engine/native/native_engine.h"
#include "families/family.h"
#include "graph/ops.h"
#include "models/unet.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

Arrays read_reference(const std::string& name) {
  return SafetensorsFile(fixture("models/reference/" + name + ".safetensors")).read_all();
}

Array flattened(const Arrays& arrays, std::string_view prefix) {
  std::vector<Array> pieces;
  for (const auto& [name, values] : arrays)
    if (name.starts_with(prefix)) pieces.push_back(values.to(DType::F32).reshape({values.size()}));
  return concatenate(pieces);
}

class Parity : public ::testing::TestWithParam<std::string> {
 protected:
  void open(const std::string& dtype, bool train_text_encoder = true) {
    options_ = load_options("sd15", {"weights_dtype=" + dtype, "activations_dtype=" + dtype,
                                     std::format("train_text_encoder={}", train_text_encoder)});
    family_ = open_family(ModelFolder::open(fixture("models/" + GetParam())), options_, Purpose::Training);
    for (const Component& component : family_->components()) {
      component.load(*engine_, 0);
      if (component.trains()) trained_.push_back(&component.parameters);
    }
    optimizer_.emplace(*engine_, trained_, OptimizerSettings{.max_grad_norm = 0.1});
    step_.emplace(
        *engine_, *optimizer_,
        [this](const NamedTensors& in) {
          NamedTensors results = family_->encode_text(in);
          results["prediction"] = family_->denoise(in.at("noisy_latents"), in.at("timesteps"), results);
          return results;
        },
        1);
  }

  Arrays run_batch(Index number) {
    const Objective objective(NoiseSchedule(family_->scheduler()),
                              {.snr_gamma = GetParam() == "sd2" ? 5.0 : -1});
    const NoisedBatch batch = objective.mix(channels_last(expected_["latents"].row(number)),
                                            channels_last(expected_["noise"].row(number)),
                                            expected_["timesteps"].row(number).to_vector<Index>());
    return (*step_)(batch, {{"token_ids", expected_["token_ids"].to(DType::I32)}}, true);
  }

  // The buffers of the trained parameters that have this prefix, named and laid out as in the fixtures.
  Arrays read_parameters(const std::string& prefix) {
    Arrays arrays;
    for (const Parameters* model : trained_)
      for (const Parameter& parameter : model->all())
        arrays[model->model() + "." + parameter.name] =
            parameter.to_stored(engine_->read(prefix + parameter.buffer.name));
    return arrays;
  }

  std::map<std::string, double> errors() {
    const Arrays results = run_batch(0);
    const Arrays coded =
        Compiled(*engine_, "vae",
                 [this](const NamedTensors& in) {
                   const NamedTensors latents = family_->encode_pixels(in.at("pixels"));
                   const Tensor log_variance = 2 * apply(Function::Log, latents.at("deviation") / kScale);
                   return NamedTensors{{"moments", concat({latents.at("mean") / kScale, log_variance}, -1)},
                                       {"decoded", family_->decode(in.at("latents") * kScale)}};
                 })({{"pixels", channels_last(expected_["pixels"])},
                     {"latents", channels_last(expected_["vae_latents"])}});

    std::map<std::string, double> errors;
    for (const auto* name : {"loss", "text"})
      errors[name] = relative_error(results.at(name), expected_[name]);
    errors["prediction"] = relative_error(channels_first(results.at("prediction")), expected_["prediction"]);
    for (const auto& [name, values] : coded)
      errors[name] = relative_error(channels_first(values), expected_[name]);
    for (const std::string model : {"unet", "text_encoder"})
      errors[model + "_gradients"] =
          relative_error(flattened(read_parameters("gradient/"), model), flattened(gradients_, model));
    return errors;
  }

  // The bias of keys, and a bias just before a norm of its own channel, have no gradient but rounding noise.
  [[nodiscard]] bool has_gradient(const std::string& name) const {
    return std::ranges::any_of(gradients_.at(name).values<float>(),
                               [](float g) { return std::abs(g) > 1e-7; });
  }

  static constexpr double kScale = 0.18215;
  Arrays expected_ = read_reference(GetParam());
  Arrays gradients_ = read_reference(GetParam() + "-gradients");
  std::unique_ptr<Engine> engine_ = make_native_engine({.bfloat16 = true});
  Options options_;
  std::unique_ptr<Family> family_;
  std::vector<const Parameters*> trained_;
  std::optional<Optimizer> optimizer_;
  std::optional<TrainStep> step_;
};

TEST_P(Parity, OutputsAndEveryGradientInFloat32) {
  open("float32");
  for (const auto& [name, error] : errors()) {
    EXPECT_LT(error, 1e-4) << name;
    RecordProperty(name, std::format("{:.1e}", error));
  }
  for (const auto& [name, gradient] : read_parameters("gradient/"))
    EXPECT_TRUE(!has_gradient(name) || relative_error(gradient, gradients_.at(name)) < 1e-4)
        << name << " " << relative_error(gradient, gradients_.at(name));
}

// Both errors are samples of rounding noise, so any one of ours may be a little larger.
TEST_P(Parity, Bfloat16IsNoFurtherFromFloat32ThanPyTorchs) {
  open("bfloat16");
  double product_of_ratios = 1;
  for (const auto& [name, error] : errors()) {
    if (name == "loss") continue;  // one number, whose error is a matter of luck
    const double theirs = expected_.at("bfloat16_error." + name).to_vector<double>()[0];
    EXPECT_LE(error, 1.25 * theirs) << name;
    RecordProperty(name, std::format("{:.2f}", error / theirs));
    product_of_ratios *= error / theirs;
  }
  EXPECT_LE(product_of_ratios, 1);
}

TEST_P(Parity, ThreeOptimizerSteps) {
  open("float32", GetParam() == "sd2");
  const Arrays before = read_parameters("");
  for (Index step = 0; step < 3; ++step) {
    EXPECT_LT(relative_error(run_batch(step).at("loss"), expected_["step_losses"].row(step)), 1e-4);
    EXPECT_LT(relative_error(Array::scalar(optimizer_->update({1e-3, 1e-3})),
                             expected_["step_gradient_norms"].row(step)),
              1e-4);
  }
  const Arrays changes = read_reference(GetParam() + "-changes");
  ASSERT_EQ(before.size(), changes.size());
  for (const auto& [name, weight] : read_parameters("")) {
    std::ranges::transform(weight.values<float>(), before.at(name).values<float>(),
                           weight.values<float>().begin(), std::minus{});
    EXPECT_TRUE(!has_gradient(name) || relative_error(weight, changes.at(name)) < 0.01) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Models, Parity, ::testing::Values("sd1", "sd2"));

TEST(UNet, FollowsAnUnusualConfiguration) {
  const auto engine = make_native_engine();
  ComponentFolder folder(ModelFolder::open(fixture("models/reference/variant")));
  Parameters parameters("unet", {});
  const UNet unet(parameters.root(), UNetConfig(folder.config()));
  folder.load(*engine, parameters, [](const std::string& name) { return name; });
  Arrays example = read_reference("variant/example");
  example["input"] = channels_last(example["input"]);
  const Arrays results = Compiled(*engine, "run", [&](const NamedTensors& in) {
    return NamedTensors{{"y", unet(in.at("input"), in.at("timesteps"), in.at("text"))}};
  })(example);
  EXPECT_LT(relative_error(channels_first(results.at("y")), example["output"]), 1e-4);
}

TEST(UNet, RefusesWhatItDoesNotImplement) {
  EXPECT_TRUE(
      refuses([] { UNetConfig(ModelConfig(R"({"addition_embed_type": "text_time"})", "config.json")); },
              {"config.json", "addition_embed_type"}));
}

TEST(StableDiffusion, PublishedConfigurationsGiveThePublishedSizes) {
  if (!external_data("")) GTEST_SKIP() << "BRUME_TEST_DATA is not set";
  for (const auto& [model, unet, text_encoder] :
       {std::tuple{"sd15", 859'520'964, 123'060'480}, {"sd21", 865'910'724, 340'387'840}}) {
    const TempFolder folder;
    std::filesystem::create_directory(folder / "tokenizer");
    for (const auto& entry : std::filesystem::recursive_directory_iterator(*external_data("models") / model))
      if (entry.is_regular_file())
        write_file(folder / entry.path().lexically_relative(*external_data("models") / model),
                   read_file(entry));
    for (const auto* file : {"vocab.json", "merges.txt"})
      write_file(folder / "tokenizer" / file, read_file(*external_data("tokenizers/clip") / file));
    const auto family =
        open_family(ModelFolder::open(folder.path()), load_options("sd15"), Purpose::Sampling);
    const auto count = [&](int component) { return family->components()[component].parameters.count(); };
    EXPECT_EQ(count(0), unet);
    EXPECT_EQ(count(1), text_encoder);
    EXPECT_EQ(count(2) + count(3), 83'653'863);
    const auto ids = family->tokenize("A photo of a cat").at("token_ids").to_vector<int>();
    EXPECT_EQ(
        std::vector(ids.begin(), ids.begin() + 8),
        (std::vector{49406, 320, 1125, 539, 320, 2368, 49407, model == std::string("sd15") ? 49407 : 0}));
  }
}

}  // namespace
}  // namespace brume::testing
