// What Wan has beyond the stages in parity_test.cpp, against the results that
// tests/fixtures/make_wan_references.py got from diffusers' pipelines.
#include <nlohmann/json.hpp>
#include <regex>

#include "diffusion/guidance.h"
#include "diffusion/sampler.h"
#include "fixture_models.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

constexpr Index kFrames = 9;

std::vector<std::string> prompts() {
  return {"a red square moves left", "  a blue circle &amp; 一只猫，\n moves   up "};
}

// Of each clip in a batch.
Array first_frames(const Array& clips) {
  std::vector<Array> frames(clips.shape()[0]);
  for (Index row = 0; row < std::ssize(frames); ++row) frames[row] = clips.row(row).row(0);
  return stack(frames);
}

Array as_stills(const Array& clips) {
  Shape shape = clips.shape();
  shape[1] = 1;
  return first_frames(clips).reshape(shape);
}

class Wan : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void expect_close(const std::string& name, const Array& actual) {
    const double error =
        relative_error(actual.shape().size() == 5 ? channels_first(actual) : actual, expected_.at(name));
    EXPECT_LT(error, 1e-4) << name;
    RecordProperty(name, std::format("{:.1e}", error));
  }

  Arrays encode_text(const std::vector<std::string>& captions) {
    return text_encoder_(family_->trimmed(family_->tokenize(captions, Purpose::Sampling)));
  }

  Array sample(SamplerKind kind, const Array& noise, Index frames) {
    Arrays inputs;
    if (expected_.contains("pictures"))
      inputs = vae_->condition_on(channels_last(expected_["pictures"]), frames);
    const Array prompted = encode_text(prompts()).at("text");
    const Array negative = encode_text({2, "a green square"}).at("text");
    const auto denoise = [&](const Array& latents, float timestep) {
      inputs["latents"] = latents;
      inputs["timesteps"] = Array::of({2}, std::vector(2, timestep));
      const auto under = [&](const Array& text) {
        inputs["text"] = text;
        return denoiser_(inputs).at("prediction");
      };
      return Guidance{.scale = 5}(under(negative), under(prompted));
    };
    return make_sampler(kind, family_->scheduler(), 10, family_->flow_steps()).run(denoise, noise);
  }

  Arrays expected_ = read_reference(std::get<0>(GetParam()));
  std::unique_ptr<Family> family_ = open_fixture(std::get<0>(GetParam()), "float32");
  std::unique_ptr<Engine> engine_ = engine_with(*family_, std::get<1>(GetParam()));
  std::unique_ptr<Autoencoder> vae_ = family_->autoencoder(*engine_);
  Compiled text_encoder_{*engine_, "text",
                         [this](const NamedTensors& in) { return family_->encode_text(in); }};
  Compiled denoiser_{
      *engine_, "denoise", [this](const NamedTensors& in) {
        return NamedTensors{{"prediction", family_->denoise(in.at("latents"), in.at("timesteps"), in)}};
      }};
};

TEST_P(Wan, TokensAndText) {
  const Arrays tokens = family_->tokenize(prompts(), Purpose::Training);
  for (const auto* name : {"token_ids", "token_counts"})
    EXPECT_EQ(tokens.at(name).to_vector<int>(), expected_.at(name).to_vector<int>()) << name;
  expect_close("text", encode_text(prompts()).at("text"));
}

TEST_P(Wan, SamplersWithGuidance) {
  const Array noise = channels_last(expected_["noise"].row(0));
  expect_close("sample.unipc", sample(SamplerKind::UniPc, noise, kFrames));
  expect_close("sample.euler", sample(SamplerKind::Euler, noise, kFrames));
}

TEST_P(Wan, AStillIsAClipOfOneFrame) {
  const Arrays results = run_vae(*family_, *vae_, as_stills(channels_last(expected_["pixels"])),
                                 as_stills(channels_last(expected_["vae_latents"])));
  for (const auto* name : {"moments", "decoded"})
    expect_close(std::format("still.{}", name), results.at(name));
  expect_close("still.sample.unipc",
               sample(SamplerKind::UniPc, as_stills(channels_last(expected_["noise"].row(0))), 1));
}

class WanFromPictures : public Wan {};

TEST_P(WanFromPictures, ConditionsOnAPictureOrOnAClipsFirstFrame) {
  const Arrays of_pictures = vae_->condition_on(channels_last(expected_["pictures"]), kFrames);
  const Arrays of_clips = vae_->encode(channels_last(expected_["pixels"]));
  for (const std::string name : {"condition", "image_embeds"}) {
    expect_close(name, of_pictures.at(name));
    expect_close("pixels." + name, of_clips.at(name));
  }
}

using ::testing::Combine;
using ::testing::Values;

INSTANTIATE_TEST_SUITE_P(Models, Wan, Combine(Values("wan_t2v", "wan_i2v"), Values("native", "xla")),
                         kCaseName);
INSTANTIATE_TEST_SUITE_P(Models, WanFromPictures, Combine(Values("wan_i2v"), Values("native", "xla")),
                         kCaseName);

// As wan_shapes.json lists them.
Json count_by_name_and_shape(const TensorTypes& tensors) {
  const std::regex numbered(R"(\b(blocks?|layers)\.\d+)");
  std::map<std::string, Index> counts;
  for (const auto& [name, type] : tensors)
    ++counts[std::format("{} {}", std::regex_replace(name, numbered, "$1.*"), type.shape)];
  return counts;
}

TEST(PublishedWan, HasTheNamesAndShapesOfDiffusersModels) {
  const Json networks = read_json(fixture("models/reference/wan_shapes.json"));
  for (const std::string size : {"1.3b", "14b", "i2v_14b"}) {
    const auto network = [&](const std::string& part) -> const Json& {
      return networks.at(part == "transformer" ? size : part);
    };
    StoredModel model = open_fixture(size == "i2v_14b" ? "wan_i2v" : "wan_t2v", "float32")->pretrained();
    for (auto& [name, part] : model.parts) part.config = {network(name).at("config").dump(), name};
    model.tokenizers.insert_or_assign(
        "image_processor", ModelFolder::in_memory("processor", {{"preprocessor_config.json", "{}"}}));
    const ModelShapes shapes = open_family(model, load_options("sd15"), Purpose::Sampling)->shapes();
    EXPECT_EQ(shapes.size(), model.parts.size());
    for (const auto& [part, tensors] : shapes) {
      Json expected = network(part).at("tensors");
      expected.erase("visual_projection.weight [1024, 1280]");  // which Wan does not use
      EXPECT_EQ(Json::diff(expected, count_by_name_and_shape(tensors)), Json::array()) << size << " " << part;
    }
  }
}

}  // namespace
}  // namespace brume::testing
