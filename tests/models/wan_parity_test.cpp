// Wan's networks against the results that tests/fixtures/make_wan_fixtures.py got from diffusers and
// transformers.
#include <algorithm>

#include "base/random.h"
#include "base/safetensors.h"
#include "engine/compiled.h"
#include "engine/native/native_engine.h"
#include "graph/gradients.h"
#include "models/clip_vision.h"
#include "models/t5.h"
#include "models/tiles.h"
#include "models/wan_transformer.h"
#include "models/wan_vae.h"
#include "support/engines.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

// A folder of tests/fixtures/wan.
struct Stored {
  std::string name;
  Parameters::Storage storage;

  Path folder = fixture("wan/" + name);
  ModelConfig config = ModelConfig::read(folder / "config.json");
  Arrays reference = SafetensorsFile(folder / "reference.safetensors").read_all();
  Parameters parameters{name, storage};

  void load(Engine& engine) const {
    const SafetensorsFile file(
        folder / (config.has("_class_name") ? "diffusion_pytorch_model.safetensors" : "model.safetensors"));
    parameters.load(engine,
                    {name, file.types(), [&](const std::string& tensor) { return file.read(tensor); }});
  }

  [[nodiscard]] Arrays inputs(std::initializer_list<std::string> names) const {
    Arrays chosen;
    for (const std::string& input : names)
      if (reference.contains(input)) chosen[input] = reference.at(input);
    return chosen;
  }
};

// The first frames of each clip.
Array opening(const Array& clips, Index frames) {
  const Array by_frame = clips.transpose({1, 0, 2, 3, 4});
  std::vector<Array> kept;
  kept.reserve(frames);
  for (Index i = 0; i < frames; ++i) kept.push_back(by_frame.row(i));
  return stack(kept).transpose({1, 0, 2, 3, 4});
}

// Its prediction, and the gradient of each weight.
Arrays run_transformer(Engine& engine, Stored& stored, const std::optional<RematPolicy>& remat = {}) {
  const wan::Transformer model(stored.parameters.root(), wan::Transformer::Config(stored.config));
  stored.load(engine);
  const DType dtype = stored.storage.dtype;
  const auto trace = [&](const NamedTensors& in) {
    const Tensor prediction = model({in.at("latents").to(dtype), in.at("timesteps"), in.at("text").to(dtype),
                                     in.contains("image") ? in.at("image").to(dtype) : Tensor{}});
    Tensors weights;
    for (const Parameter& weight : stored.parameters.all()) weights.push_back(weight(prediction.graph()));
    const Tensor error = prediction - in.at("target");
    NamedTensors results{{"prediction", prediction}};
    differentiate(sum(error * error), weights, [&](std::size_t i, Tensor gradient) {
      results["gradient/" + stored.parameters.all()[i].name] = gradient;
    });
    return results;
  };
  Arrays results = Compiled(engine, "step", trace,
                            remat)(stored.inputs({"latents", "timesteps", "text", "image", "target"}));
  for (const Parameter& weight : stored.parameters.all()) {
    Array& gradient = results.at("gradient/" + weight.name);
    gradient = weight.to_stored(gradient);
  }
  return results;
}

struct Setting {
  std::string name;
  bool xla;
  DType dtype;
  double tolerance;
};

void PrintTo(const Setting& setting, std::ostream* out) { *out << setting.name; }

class Wan : public ::testing::TestWithParam<Setting> {
 protected:
  static void expect_close(const Array& actual, const Array& expected, const std::string& what,
                           double slack = 1) {
    const double error = relative_error(actual, expected);
    EXPECT_LT(error, slack * GetParam().tolerance) << what;
    RecordProperty(what, std::format("{:.2g}", error));
  }

  void check_transformer(const std::string& name) {
    Stored stored{name, {dtype_}};
    for (const auto& [result, values] : run_transformer(*engine_, stored))
      expect_close(values, stored.reference.at(result), result, result == "prediction" ? 1 : 5);
  }

  // `half` of the VAE, `step` frames at a time.
  ChunkedNetwork chunked(const auto& half, Index step) {
    return {*engine_, "chunks", step,
            [this, &half](const Chunk& in) { return half({in.frames.to(dtype_), in.caches}); }};
  }

  DType dtype_ = GetParam().dtype;
  Parameters::Storage frozen_{.dtype = dtype_, .frozen = true};
  std::unique_ptr<Engine> engine_ =
      GetParam().xla ? make_xla_engine(xla_under_test()) : make_native_engine({.bfloat16 = true});
};

TEST_P(Wan, TextToVideoAndItsGradients) { check_transformer("text_to_video"); }

TEST_P(Wan, ImageToVideoAndItsGradients) { check_transformer("image_to_video"); }

TEST_P(Wan, TextEncoder) {
  Stored stored{"text_encoder", frozen_};
  const T5Encoder model(stored.parameters.root(), T5Encoder::Config(stored.config));
  stored.load(*engine_);
  Compiled encode(*engine_, "encode", [&](const NamedTensors& in) {
    return NamedTensors{{"states", model(in.at("ids"), dtype_, in.at("lengths"))}};
  });
  expect_close(encode(stored.inputs({"ids", "lengths"})).at("states"), stored.reference.at("states"),
               "states");
}

TEST_P(Wan, ImageEncoder) {
  Stored stored{"image_encoder", frozen_};
  const ClipVisionEncoder model(stored.parameters.root(), ClipVisionEncoder::Config(stored.config),
                                /*projects=*/true);
  stored.load(*engine_);
  Compiled encode(*engine_, "encode", [&](const NamedTensors& in) {
    return NamedTensors{{"states", model.penultimate_state(in.at("pixels").to(dtype_))}};
  });
  expect_close(encode(stored.inputs({"pixels"})).at("states"), stored.reference.at("states"), "states");
}

TEST_P(Wan, VaeWhateverTheChunksAndTheLength) {
  Stored stored{"vae", frozen_};
  const wan::VaeConfig config(stored.config);
  const wan::Encoder encoder(stored.parameters.root(), config);
  const wan::Decoder decoder(stored.parameters.root(), config);
  stored.load(*engine_);
  const Arrays& reference = stored.reference;

  for (const Index latents_at_once : {1, 2}) {
    ChunkedNetwork encode = chunked(encoder, latents_at_once * config.frames_per_latent());
    ChunkedNetwork decode = chunked(decoder, latents_at_once);
    const auto check = [&](Index latents, Index frames) {
      const std::string of = std::format("_of_{}_by_{}", latents, latents_at_once);
      expect_close(encode(opening(reference.at("pixels"), frames)), opening(reference.at("moments"), latents),
                   "moments" + of);
      expect_close(decode(opening(reference.at("latents"), latents)),
                   opening(reference.at("decoded"), frames), "decoded" + of);
    };
    check(3, 9);
    if (GetParam().xla) break;  // each further program takes seconds to compile
    check(1, 1);
    if (latents_at_once == 1) check(2, 5);
  }
}

INSTANTIATE_TEST_SUITE_P(Engines, Wan,
                         ::testing::Values(Setting{"native", false, DType::F32, 1e-5},
                                           Setting{"native_bfloat16", false, DType::BF16, 0.06},
                                           Setting{"xla", true, DType::F32, 1e-5}),
                         ::testing::PrintToStringParamName());

// The attention in the middle spans the whole frame, so no overlap would make tiles exact.
TEST(WanVaeInTiles, IsCloseToTheWhole) {
  const auto engine = make_native_engine();
  Stored stored{"vae", {.frozen = true}};
  const wan::VaeConfig config(stored.config);
  const wan::Encoder encoder(stored.parameters.root(), config);
  const wan::Decoder decoder(stored.parameters.root(), config);
  stored.load(*engine);
  const auto error = [&](ChunkedNetwork network, const Array& clip, const Tiling& tiling) {
    const double found = relative_error(in_tiles(clip, tiling, std::ref(network)), network(clip));
    RecordProperty(std::format("tiles_of_{}", tiling.side), std::format("{:.2g}", found));
    return found;
  };
  Random random(0, "clips");
  EXPECT_LT(error({*engine, "encode", 4, encoder}, random.uniform({1, 5, 320, 384, 3}, -1, 1), {256, 8}),
            0.015);
  EXPECT_LT(error({*engine, "decode", 1, decoder}, random.normal({1, 2, 40, 48, 3}), {32, 1}), 0.125);
}

void expect_reference_gradients(Engine& engine, const RematPolicy& remat) {
  Stored stored{"image_to_video"};
  for (const auto& [result, values] : run_transformer(engine, stored, remat))
    EXPECT_LT(relative_error(values, stored.reference.at(result)), 5e-5) << result;
}

TEST(ShardedWan, GivesTheSameGradientsWithRematerialisation) {
  expect_reference_gradients(*make_xla_engine(xla_on_mesh({1, 2, 2, 2})), {.saved = {"attn_output"}});
}

TEST(ShardedWan, DividesItsWeightsAlongWithItsTokens) {
  const auto engine = make_xla_engine(xla_on_mesh({1, 1, 4, 1}));
  expect_reference_gradients(*engine, {.offloaded = {std::string(kBlockInputs), "attn_output"}});
  const std::string weight = "image_to_video/blocks.0.ffn.net.2.weight";
  const Index held = engine->memory().buffers;
  const Index whole = engine->read(weight).type().bytes();
  engine->release(weight);
  EXPECT_EQ(held - engine->memory().buffers, whole / 4);
}

TEST(WanBlocks, HaveEveryValueThatRematerialisationCanKeep) {
  Stored stored{"text_to_video"};
  const wan::Transformer model(stored.parameters.root(), wan::Transformer::Config(stored.config));
  Graph graph;
  const auto input = [&](const std::string& name) {
    return graph.input(name, stored.reference.at(name).type());
  };
  (void)model({input("latents"), input("timesteps"), input("text")});
  const auto engine = make_native_engine();
  for (const std::string label : {"query_proj", "key_proj", "value_proj", "attn_output", "ffn_activation"}) {
    SCOPED_TRACE(label);
    EXPECT_TRUE(std::ranges::contains(graph.nodes(), label, &Node::label));
    expect_reference_gradients(*engine, {.saved = {label}});
  }
  expect_reference_gradients(*engine, {});
  expect_reference_gradients(*engine, {.saved = {std::string(kProducts)}});
  expect_reference_gradients(*engine, {.offloaded = {std::string(kProducts)}});
}

}  // namespace
}  // namespace brume::testing
