#include <algorithm>
#include <numeric>

#include "base/random.h"
#include "cli/program.h"
#include "formats/image.h"
#include "formats/records/example.h"
#include "formats/records/open.h"
#include "jobs/similarity.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::Pointwise;

class Evaluating : public CommandLine {
 protected:
  Evaluating() {
    for (Index i = 0; i < 6; ++i) {
      write_image(folder_ / std::format("others/{}.png", i),
                  Random(0, "other", i).uniform({32, 32, 3}, -1, 1));
      write_file(folder_ / std::format("others/{}.txt", i), std::format("other {}", i));
    }
  }

  std::vector<double> evaluated(const std::string& run, const std::string& options) {
    output_ = succeed(std::format("train tiny.yml run_name={} eval_data_dir=others timesteps_list=200,700 {}",
                                  run, options));
    return metric(run, "learning/eval_loss");
  }

  // Each record's caption, and its timestep or -1.
  [[nodiscard]] std::vector<std::pair<std::string, Index>> records_in(const std::string& folder) const {
    std::vector<std::pair<std::string, Index>> found;
    const Storage storage;
    for (const FileInfo& file : storage.list(folder_ / folder)) {
      const auto reader = open_records(storage, Layout::TfRecord, {file}, {});
      while (const std::optional<Record> record = reader->next()) {
        ExampleView example = parse_example(record->example);
        example.integers["timesteps"].push_back(-1);
        found.emplace_back(example.bytes.at("caption").front(), example.integers["timesteps"].front());
      }
    }
    return found;
  }

  std::string output_;
};

TEST_F(Evaluating, OnlyTheWeightsChangeTheLossAndTrainingIsUntouched) {
  for (const auto* model : {"sd1", "sdxl", "flux", "wan/t2v"}) {
    use_model(model);
    const auto still = evaluated("still", "eval_every=2 learning_rate=0");
    EXPECT_THAT(still, ElementsAre(still[0], still[0]));
    const double early = metric("still", "learning/eval_loss/200")[0];
    EXPECT_NEAR(still[0], std::midpoint(early, metric("still", "learning/eval_loss/700")[0]), 1e-9);
    EXPECT_THAT(evaluated("batched", "eval_every=2 learning_rate=0 per_device_batch_size=5 random_flip=true"),
                Pointwise(DoubleNear(1e-5), still));
  }
  use_model("sd1");
  for (const std::string options : {"ema_decay=0.5", "train_text_encoder=true"}) {
    const auto moving = evaluated("with-" + options, "eval_every=2 " + options);
    EXPECT_NE(moving[0], moving[1]);
    succeed(std::format("train tiny.yml run_name=without-{0} {0}", options));
    EXPECT_EQ(difference(unet_of("with-" + options), unet_of("without-" + options)), 0);
  }
}

TEST_F(Evaluating, StopsEarlyWithTheBestWeights) {
  const std::string options = "eval_every=1 learning_rate=0.02 keep_checkpoints=1 early_stopping_patience=2 ";
  const auto losses = evaluated("whole", options + "max_train_steps=50");
  const Index best = 1 + (std::ranges::min_element(losses) - losses.begin());
  ASSERT_EQ(std::ssize(losses), best + 2);
  succeed(std::format("train tiny.yml run_name=plain learning_rate=0.02 max_train_steps={}", best));
  EXPECT_EQ(difference(unet_of("whole"), unet_of("plain")), 0);
  EXPECT_THAT(succeed("generate tiny.yml run_name=whole"), HasSubstr(std::format("after {} steps", best)));

  EXPECT_EQ(evaluated("whole", options + "max_train_steps=50"), losses);
  EXPECT_THAT(output_, HasSubstr("has stopped early"));
  EXPECT_TRUE(
      is_refused("train tiny.yml run_name=whole eval_data_dir=others timesteps_list=200,700 adam_b1=0.5 "
                 "max_train_steps=50 " +
                     options,
                 {"adam_b1"}));
  evaluated("resumed", options + std::format("max_train_steps={}", best + 1));
  EXPECT_EQ(evaluated("resumed", options + "max_train_steps=50"), losses);
  EXPECT_EQ(difference(unet_of("resumed"), unet_of("plain")), 0);
  evaluated("resumed", options + std::format("snr_gamma=1 max_train_steps={}", best + 3));
  EXPECT_THAT(output_, HasSubstr("no longer counts"));
}

TEST_F(Evaluating, SplittingLeavesNoPictureInBothSets) {
  ASSERT_EQ(shell("cp others/1.png others/copy.png && echo copy >others/copy.txt").status, 0);
  const std::string options = "tiny.yml timesteps_list=[100,900] num_eval_samples=4 no_records_per_shard=3 ";
  const std::string split = options + "tfrecords_dir=records split_eval=true ";
  succeed("preprocess " + split + "train_data_dir=others");
  const auto held_out =
      ElementsAre(Pair("other 0", 100), Pair("other 1", 100), Pair("other 2", 900), Pair("other 3", 900));
  EXPECT_THAT(records_in("records/eval_timesteps"), held_out);
  EXPECT_THAT(records_in("records/train"), ElementsAre(Pair("other 4", -1), Pair("other 5", -1)));
  succeed("preprocess " + options + "train_data_dir=others tfrecords_dir=only enable_eval_timesteps=true");
  EXPECT_THAT(records_in("only"), held_out);

  const std::string output =
      succeed("train " + split +
              "train_data_dir=others timesteps_list=5 num_eval_samples=1 eval_every=4 dump_dir=seen");
  EXPECT_THAT(output, HasSubstr("4 samples at the timesteps 100, 900"));
  EXPECT_EQ(shell("grep source seen/*.json | grep -vc records/train/").output, "0\n");
  EXPECT_THAT(succeed("train tiny.yml run_name=both train_data_dir=records eval_data_dir=records "
                      "eval_every=4 dump_dir=seen"),
              HasSubstr("4 samples at the timesteps 100, 900"));
  EXPECT_EQ(shell("grep source seen/*.json | grep -vc records/train/").output, "0\n");

  // Each copy's record has latents of its own.
  succeed("preprocess tiny.yml train_data_dir=others tfrecords_dir=all");
  succeed("preprocess " + options + "train_data_dir=all tfrecords_dir=again split_eval=true");
  EXPECT_EQ(records_in("again/train"), records_in("records/train"));
  EXPECT_TRUE(
      is_refused("preprocess " + options + "tfrecords_dir=none split_eval=true", {"none to train on"}));
}

TEST_F(Evaluating, SamplesBelowTheTrainingFolderAreNotTrainedOn) {
  ASSERT_EQ(shell("mv others photos/").status, 0);
  EXPECT_THAT(succeed("train tiny.yml eval_every=4 eval_data_dir=photos/others"), HasSubstr("on 3 samples"));
  ASSERT_EQ(
      shell("mv photos/others . && mv others/0.png others/test_0.png && mv others/0.txt others/test_0.txt")
          .status,
      0);
  evaluated("plain", "eval_every=4");
  EXPECT_THAT(output_, HasSubstr("Evaluating 6 samples"));
  evaluated("same", "eval_every=4 train_data_dir=others");
  EXPECT_THAT(output_, HasSubstr("is the training data"));
}

TEST_F(Evaluating, PreviewsAreComparedWithThoseBeforeTraining) {
  use_model("wan/t2v");
  const std::string options =
      "eval_every=2 num_frames=5 enable_generate_video_for_eval=true enable_ssim=true ";
  evaluated("still", options + "learning_rate=0");
  EXPECT_THAT(output_, HasSubstr("before training: 1.0000"));
  for (const int step : {0, 2, 4})
    EXPECT_TRUE(std::filesystem::exists(folder_ / std::format("runs/still/samples/step-{}.mp4", step)));
  evaluated("still", options + "max_train_steps=6");
  EXPECT_THAT(output_, HasSubstr("before training: 0."));
}

TEST_F(Evaluating, RefusesWhatCannotWork) {
  EXPECT_TRUE(is_refused("train tiny.yml eval_every=2", {"eval_data_dir"}));
  EXPECT_TRUE(is_refused("train tiny.yml eval_every=2 eval_data_dir=absent", {"eval_data_dir", "absent"}));
  EXPECT_TRUE(is_refused("train tiny.yml early_stopping_patience=2", {"eval_every"}));
}

TEST(Similarity, IsThatOfScikitImage) {
  const Array first(DType::F32, {2, 9, 10, 3});
  const Array second(DType::F32, first.shape());
  for (Index i = 0; i < first.size(); ++i) {
    first.values<float>()[i] = (static_cast<float>(i * i % 17) / 8) - 1;
    second.values<float>()[i] = (static_cast<float>((i * i % 17) + (i % 5)) / 10) - 1;
  }
  EXPECT_NEAR(structural_similarity(first, second), 0.9525880, 1e-6);
}

}  // namespace
}  // namespace brume::testing
