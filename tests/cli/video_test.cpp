// Wan through the command line, from video files to video files.
#include <cmath>

#include "base/random.h"
#include "cli/program.h"
#include "formats/video.h"
#include "support/expect.h"
#include "support/loopback_server.h"

namespace brume::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

class Video : public CommandLine {
 protected:
  Video() {
    use_model("wan/t2v");
    for (Index i = 0; i < 3; ++i) add_clip(std::format("clips/{}", i), 9);
    write_file(folder_ / "tiny.yml",
               "base: wan-t2v-1.3b\npretrained_model_name_or_path: model\ntrain_data_dir: clips\nheight: "
               "32\nwidth: 48\n"
               "num_frames: 9\nmax_caption_tokens: 48\nmax_train_steps: 3\nlearning_rate: "
               "1e-3\nweights_dtype: float32\n"
               "activations_dtype: float32\nnum_inference_steps: 3\n");
  }

  void add_clip(const std::string& stem, Index frames) {
    write_video(folder_ / (stem + ".mp4"), Random(0, stem).uniform({frames, 32, 48, 3}, -1, 1), 16);
    write_file(folder_ / (stem + ".txt"), "the clip " + stem);
  }

  std::vector<double> losses(const std::string& run, const std::string& options) {
    output_ = succeed(std::format("train tiny.yml run_name={} {}", run, options));
    return metric(run, "learning/loss");
  }

  [[nodiscard]] VideoFacts facts_of(const Path& file) const {
    return inspect_video(read_file(folder_ / file), file);
  }

  std::string output_;
};

TEST_F(Video, TrainsAndGeneratesAClip) {
  const Array before = sampled("");
  EXPECT_EQ(before.shape(), (Shape{1, 3, 3, 4, 6}));
  losses("tiny", "sample_prompts=[one,two]");
  EXPECT_EQ(facts_of("runs/tiny/samples/step-3.mp4").frames, 9);
  EXPECT_GT(relative_error(sampled(""), before), 1e-3);
  EXPECT_GT(relative_error(sampled("sampler=euler"), sampled("")), 1e-3);
  EXPECT_GT(relative_error(sampled("flow_shift=9"), sampled("")), 1e-3);

  succeed("generate tiny.yml num_frames=13 fps=24");
  const VideoFacts facts = facts_of("runs/tiny/samples/video.mp4");
  EXPECT_EQ(facts.size, (ImageSize{32, 48}));
  EXPECT_EQ(facts.frames, 13);
  EXPECT_NEAR(facts.rate(), 24, 0.01);
  succeed("generate tiny.yml num_frames=1 output=still.png");
  EXPECT_EQ(inspect_image(read_file(folder_ / "still.png"), "").size, (ImageSize{32, 48}));
  EXPECT_THAT(succeed("generate wan-t2v-1.3b run_name=tiny num_inference_steps=1 output=own.safetensors"),
              HasSubstr("48 x 32 pixels, 9 frames"));
}

TEST_F(Video, StillsAndShortClipsTrainBesideLongOnes) {
  add_clip("clips/short", 7);
  ASSERT_EQ(shell("cp photos/1.png clips/still.png && cp photos/1.txt clips/still.txt").status, 0);
  for (const std::string model : {"t2v", "i2v"}) {
    use_model("wan/" + model);
    ASSERT_EQ(losses("run", "num_train_epochs=1 dump_dir=seen lora_rank=2").size(), 5);
    EXPECT_THAT(output_, HasSubstr("short.mp4 has 7 frames at 16 fps"));
    std::multiset<Index> lengths;
    for (int step = 0; step < 5; ++step) {
      const Arrays dump = tensors(std::format("seen/step-{}.safetensors", step));
      lengths.insert(dump.at("latents").shape()[2]);
      const double offset = (dump.at("timesteps").to_vector<double>()[0] - 500) / 1000;
      EXPECT_NEAR(dump.at("loss_weights").to_vector<double>()[0],
                  4.5603 * (std::exp(-2 * offset * offset) - std::exp(-0.5)), 1e-3);
      EXPECT_EQ(dump.contains("condition"), model == "i2v");
    }
    EXPECT_THAT(lengths, ElementsAre(1, 2, 3, 3, 3));
  }
}

TEST_F(Video, EveryWayOfEncodingGivesTheSameLosses) {
  for (const std::string model : {"t2v", "i2v"}) {
    use_model("wan/" + model);
    const auto cached = losses("cached", "");
    for (const auto& [run, options] :
         {std::pair{"live", "cache_latents_text_encoder_outputs=false"},
          {"streamed", "stream_weights=true dataset_save_location=other"},
          {"both", "stream_weights=true cache_latents_text_encoder_outputs=false"},
          {"kept", "remat_policy=none"}})
      EXPECT_THAT(losses(run, options), Pointwise(DoubleNear(1e-4), cached)) << run;
    EXPECT_NE(losses("slower", "fps=12 num_frames=5"), losses("faster", "num_frames=5"));
  }
}

TEST_F(Video, StreamingFluxsTextEncodersChangesNothing) {
  use_model("flux");
  const std::string options = "num_frames=1 prompt='a red circle' ";
  EXPECT_LT(relative_error(sampled(options + "stream_weights=true"), sampled(options)), 1e-5);
}

TEST_F(Video, RecordsTrainAtTheSizeThatTheyWereMadeAt) {
  for (const std::string model : {"t2v", "i2v"}) {
    use_model("wan/" + model);
    succeed("preprocess tiny.yml tfrecords_dir=" + model);
    succeed(
        "train wan-t2v-14b pretrained_model_name_or_path=model max_caption_tokens=48 max_train_steps=1 "
        "dump_dir=seen train_data_dir=" +
        model);
    EXPECT_EQ(tensors("seen/step-0.safetensors").at("latents").shape(), (Shape{1, 3, 3, 4, 6}));
    losses(model + "-tall", "height=64 max_train_steps=1 train_data_dir=" + model);
    EXPECT_THAT(output_, HasSubstr("encoded at 48 x 32 pixels, and trains at that size"));
  }
  EXPECT_TRUE(is_refused("train tiny.yml train_data_dir=t2v", {"first frame"}));
}

TEST_F(Video, ContinuesAPictureFromAPathOrTheWeb) {
  use_model("wan/i2v");
  EXPECT_TRUE(is_refused("generate tiny.yml", {"image_url"}));
  const LoopbackServer server([picture = read_file(folder_ / "photos/2.png")](const std::string& request) {
    return request.contains("/cat.png") ? response(200, "", picture) : response(404, "");
  });
  const Array local = sampled("image_url=photos/2.png");
  EXPECT_EQ(relative_error(sampled("image_url=" + server.url() + "/cat.png"), local), 0);
  EXPECT_GT(relative_error(sampled("image_url=photos/1.png"), local), 1e-3);
  const Outcome missing = brume("generate tiny.yml image_url=" + server.url() + "/dog.png?key=secret");
  EXPECT_THAT(missing.output, ::testing::AllOf(HasSubstr("404"), ::testing::Not(HasSubstr("secret"))));

  // Without a size, the clip has the picture's shape at about the preset's area.
  write_image(folder_ / "tall.png", Random(0, "tall").uniform({400, 100, 3}, -1, 1));
  succeed(
      "generate wan-t2v-1.3b pretrained_model_name_or_path=model image_url=tall.png num_frames=1 "
      "num_inference_steps=1 output=tall.safetensors");
  EXPECT_EQ(tensors("tall.safetensors").at("latents").shape(), (Shape{1, 3, 1, 158, 38}));
}

TEST_F(Video, SyntheticClipsHaveTheAskedSize) {
  use_model("wan/i2v");
  for (const std::string cache : {"true", "false"}) {
    losses(cache,
           "dataset_type=synthetic synthetic_override_num_frames=5 synthetic_override_width=16 dump_dir=seen "
           "cache_latents_text_encoder_outputs=" +
               cache);
    EXPECT_EQ(tensors("seen/step-0.safetensors").at("condition").shape(), (Shape{1, 7, 2, 4, 2}));
  }
}

TEST_F(Video, TheLargePresetSharesOneClipBetweenDevices) {
  const auto loss_on = [&](int devices) {
    succeed(std::format(
        "train wan-t2v-14b pretrained_model_name_or_path=model dataset_type=synthetic resolution=64 "
        "num_frames=5 "
        "max_caption_tokens=8 activations_dtype=float32 max_train_steps=1 run_name={0} cpu_device_count={0}",
        devices));
    return metric(std::to_string(devices), "learning/loss");
  };
  EXPECT_THAT(loss_on(4), Pointwise(DoubleNear(1e-4), loss_on(1)));
}

TEST_F(Video, RefusesWhatCannotWork) {
  EXPECT_TRUE(is_refused("train tiny.yml num_frames=10", {"Try 9 or 13"}));
  EXPECT_TRUE(is_refused("train tiny.yml height=40", {"multiple of 16"}));
  EXPECT_TRUE(is_refused("generate tiny.yml output=clip.png", {".mp4"}));
  EXPECT_TRUE(is_refused("generate tiny.yml image_url=photos/0.png", {"image_url", "text-to-video"}));
  use_model("sd1");
  EXPECT_TRUE(is_refused("generate tiny.yml", {"num_frames", "still pictures"}));
}

}  // namespace
}  // namespace brume::testing
