// Stable Diffusion against the results that tests/fixtures/make_model_fixtures.py got from diffusers.
#include <algorithm>
#include <ranges>

#include "diffusion/train_step.h"
#include "engine/native/native_engine.h"
#include "families/family.h"
#include "graph/ops.h"
#include "models/unet.h"
#include "support/engines.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

Arrays read_reference(const std::string& name) {
  return SafetensorsFile(fixture("models/reference/" + name + ".safetensors")).read_all();
}

Arrays joined_gradients(const Arrays& gradients) {
  Arrays joined;
  for (const std::string model : {"unet", "text_encoder"}) {
    std::vector<Array> pieces;
    for (const auto& [name, values] : gradients)
      if (name.starts_with(model)) pieces.push_back(values.to(DType::F32).reshape({values.size()}));
    joined[model + "_gradients"] = concatenate(pieces);
  }
  return joined;
}

// A fixture's model, ready to train in one type.
class Trainee {
 public:
  Trainee(const std::string& model, const std::string& engine, const std::string& dtype,
          bool train_text_encoder = true)
      : engine_(engine == "xla" ? make_xla_engine(xla_under_test()) : make_native_engine({.bfloat16 = true})),
        family_(open_family(ModelFolder::open(fixture("models/" + model)),
                            load_options("sd15", {"weights_dtype=" + dtype, "activations_dtype=" + dtype,
                                                  std::format("train_text_encoder={}", train_text_encoder)}),
                            Purpose::Training)),
        objective_(NoiseSchedule(family_->scheduler()), {.snr_gamma = model == "sd2" ? 5.0 : -1}) {
    for (const Component& component : family_->components()) {
      component.load(*engine_, 0);
      if (component.trains()) trained_.push_back(&component.parameters);
    }
    optimizer_.emplace(*engine_, trained_, OptimizerSettings{.max_grad_norm = 0.1});
    optimizer_->start();
    const auto predict = [this](const NamedTensors& in) {
      NamedTensors results = family_->encode_text(in);
      results["prediction"] = family_->denoise(in.at("noisy_latents"), in.at("timesteps"), results);
      return results;
    };
    step_.emplace(*engine_, *optimizer_, predict, 1);
  }

  Arrays run_batch(const Arrays& inputs, Index number) {
    const auto batch = [&](const char* name) { return inputs.at(name).row(number); };
    return wait_for((*step_)(objective_.mix(channels_last(batch("latents")), channels_last(batch("noise")),
                                            batch("timesteps").to_vector<Index>()),
                             {{"token_ids", inputs.at("token_ids").to(DType::I32)}}, true));
  }

  float update() { return optimizer_->update({1e-3, 1e-3}).get().values<float>()[0]; }

  // The buffers of the trained parameters that have this prefix, named and laid out as in the fixtures.
  Arrays read_parameters(const std::string& prefix) {
    Arrays arrays;
    for (const Parameters* model : trained_)
      for (const Parameter& parameter : model->all())
        arrays[model->model() + "." + parameter.name] =
            parameter.to_stored(engine_->read(prefix + parameter.buffer.name));
    return arrays;
  }

  // Of every network, and each trained one's gradients taken together.
  Arrays outputs(const Arrays& inputs) {
    Arrays results = run_batch(inputs, 0);
    results.merge(vae_({{"pixels", channels_last(inputs.at("pixels"))},
                        {"latents", channels_last(inputs.at("vae_latents"))}}));
    for (const auto* name : {"prediction", "moments", "decoded"})
      results[name] = channels_first(results[name]);
    results.merge(joined_gradients(read_parameters("gradient/")));
    return results;
  }

 private:
  [[nodiscard]] NamedTensors run_vae(const NamedTensors& in) const {
    constexpr double kScale = 0.18215;
    const NamedTensors latents = family_->encode_pixels(in.at("pixels"));
    const Tensor log_variance = 2 * apply(Function::Log, latents.at("deviation") / kScale);
    return {{"moments", concat({latents.at("mean") / kScale, log_variance}, -1)},
            {"decoded", family_->decode(in.at("latents") * kScale)}};
  }

  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Family> family_;
  Objective objective_;
  std::vector<const Parameters*> trained_;
  std::optional<Optimizer> optimizer_;
  std::optional<TrainStep> step_;
  Compiled vae_{*engine_, "vae", [this](const NamedTensors& in) { return run_vae(in); }};
};

class Parity : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  // The bias of keys, and a bias just before a norm of its own channel, have no gradient but rounding noise.
  [[nodiscard]] bool has_gradient(const std::string& name) const {
    return std::ranges::any_of(gradients_.at(name).values<float>(),
                               [](float g) { return std::abs(g) > 1e-7; });
  }

  std::string model_ = std::get<0>(GetParam());
  std::string engine_ = std::get<1>(GetParam());
  Arrays expected_ = read_reference(model_);
  Arrays gradients_ = read_reference(model_ + "-gradients");
};

TEST_P(Parity, OutputsAndEveryGradientInFloat32) {
  Trainee model(model_, engine_, "float32");
  expected_.merge(joined_gradients(gradients_));
  for (const auto& [name, values] : model.outputs(expected_)) {
    const double error = relative_error(values, expected_.at(name));
    EXPECT_LT(error, 1e-4) << name;
    RecordProperty(name, std::format("{:.1e}", error));
  }
  for (const auto& [name, gradient] : model.read_parameters("gradient/"))
    EXPECT_TRUE(!has_gradient(name) || relative_error(gradient, gradients_.at(name)) < 1e-4) << name;
}

TEST_P(Parity, Bfloat16IsNoFurtherFromFloat32ThanPyTorchs) {
  Trainee exact(model_, engine_, "float32");
  Trainee rounded(model_, engine_, "bfloat16");
  const Arrays trials = read_reference(model_ + "-bfloat16");
  const Index count = trials.at("pixels").shape()[0];
  std::map<std::string, double> errors;
  for (Index trial = 0; trial < count; ++trial) {
    Arrays inputs;
    for (const auto& [name, values] : trials)
      if (!name.starts_with("error.")) inputs[name] = values.row(trial);
    const Arrays truth = exact.outputs(inputs);
    for (const auto& [name, values] : rounded.outputs(inputs))
      errors[name] += relative_error(values, truth.at(name)) / static_cast<double>(count);
  }
  for (const auto& [name, error] : errors) {
    const double ratio = error / trials.at("error." + name).to_vector<double>()[0];
    EXPECT_LE(ratio, name == "loss" ? 1.5 : 1.05) << name;  // these means are still uncertain by so much
    RecordProperty(name, std::format("{:.2f}", ratio));
  }
}

TEST_P(Parity, ThreeOptimizerSteps) {
  Trainee model(model_, engine_, "float32", model_ == "sd2");
  const Arrays before = model.read_parameters("");
  for (Index step = 0; step < 3; ++step) {
    EXPECT_LT(relative_error(model.run_batch(expected_, step).at("loss"), expected_["step_losses"].row(step)),
              1e-4);
    EXPECT_LT(relative_error(Array::scalar(model.update()), expected_["step_gradient_norms"].row(step)),
              1e-4);
  }
  const Arrays changes = read_reference(model_ + "-changes");
  ASSERT_EQ(before.size(), changes.size());
  double worst = 0;
  for (const auto& [name, weight] : model.read_parameters("")) {
    std::ranges::transform(weight.values<float>(), before.at(name).values<float>(),
                           weight.values<float>().begin(), std::minus{});
    if (has_gradient(name)) worst = std::max(worst, relative_error(weight, changes.at(name)));
  }
  EXPECT_LT(worst, 0.01);
  RecordProperty("worst_change", std::format("{:.1e}", worst));
}

INSTANTIATE_TEST_SUITE_P(
    Models, Parity, ::testing::Combine(::testing::Values("sd1", "sd2"), ::testing::Values("native", "xla")),
    [](const auto& both) { return std::get<0>(both.param) + "_" + std::get<1>(both.param); });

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
