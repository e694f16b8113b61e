// DreamBooth, through the command line.
#include "cli/program.h"
#include "formats/image.h"
#include "support/expect.h"
#include "support/images.h"

namespace brume::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr auto kTrain =
    "train tiny.yml instance_data_dir=photos instance_prompt='a sks dog' class_prompt='a dog' ";

TEST_F(CommandLine, DreamBoothDrawsOnlyTheClassPicturesThatAreMissing) {
  for (const std::string model : {"sd1", "sdxl", "flux"}) {
    use_model(model);
    const std::string train = kTrain + std::format("class_data_dir=dogs-{} ", model);
    write_image(folder_ / ("dogs-" + model) / "mine.jpg", read_image(folder_ / "photos/1.png"));
    EXPECT_THAT(succeed(train + "num_class_images=3"), HasSubstr("Drawing 2 class pictures"));
    EXPECT_THAT(succeed(train + "num_class_images=3 run_name=again lora_rank=2 train_text_encoder=true"),
                Not(HasSubstr("Drawing")));
    EXPECT_THAT(succeed(train + "num_class_images=4 run_name=more"), HasSubstr("Drawing 1 class"));
    EXPECT_EQ(shell("md5sum dogs-" + model + "/*g | cut -c-32 | sort -u | wc -l").output, "4\n");
    EXPECT_TRUE(
        is_refused(train + "run_name=other class_prompt=teapot", {"another class_prompt", "drawn.json"}));
  }
}

TEST_F(CommandLine, DreamBoothsLossIsTheSubjectsPlusTheWeightedPrior) {
  succeed(
      std::string(kTrain) +
      "num_class_images=2 prior_loss_weight=0.25 per_device_batch_size=2 max_train_steps=1 dump_dir=dump");
  EXPECT_EQ(shell("grep -o 'a [sk ]*dog' dump/step-0.json").output, "a sks dog\na dog\na sks dog\na dog\n");
  const Arrays dump = tensors("dump/step-0.safetensors");
  double loss = 0;
  for (Index row = 0; row < 4; ++row) {
    const auto noise = dump.at("noise").row(row).to_vector<double>();
    const auto prediction = dump.at("prediction").row(row).to_vector<double>();
    for (std::size_t i = 0; i < noise.size(); ++i)
      loss += (row % 2 == 0 ? 1 : 0.25) * std::pow(prediction[i] - noise[i], 2) /
              static_cast<double>(2 * noise.size());
  }
  EXPECT_NEAR(metric("tiny", "learning/loss")[0], loss, 1e-5);
}

TEST_F(CommandLine, DreamBoothNeedsNoCaptionFilesAndRefusesHalfASetUp) {
  EXPECT_EQ(shell("rm photos/*.txt").status, 0);
  succeed("train tiny.yml instance_data_dir=photos instance_prompt='a sks dog'");
  EXPECT_TRUE(is_refused("train tiny.yml class_prompt=dog", {"instance_data_dir"}));
  EXPECT_TRUE(is_refused(std::string(kTrain) + "class_data_dir=photos/", {"a folder of its own"}));
}

}  // namespace
}  // namespace brume::testing
