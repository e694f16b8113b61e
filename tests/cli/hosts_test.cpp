#include "cli/program.h"
#include "cluster/mpirun.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

class Ranks : public CommandLine {
 protected:
  // Each rank leaves its process's id in pid0, pid1 and so on. $rank is its number.
  static std::string on(int ranks, const std::string& options, const std::string& first = ":") {
    return mpirun(ranks) + std::format(
                               "sh -c 'rank=$OMPI_COMM_WORLD_RANK; echo $$ >pid$rank; {}; "
                               "exec $brume train tiny.yml {}'",
                               first, options);
  }

  std::string train_on(int ranks, const std::string& options) const {
    const auto [status, output] = shell(on(ranks, options));
    EXPECT_EQ(status, 0) << options << "\n" << output;
    return output;
  }

  // Runs `action` once an endless job has written a checkpoint. $job is then its process.
  [[nodiscard]] Outcome meanwhile(const std::string& job, const std::string& action) const {
    return shell(
        std::format("{} & job=$!; while kill -0 $job && ! ls runs/cut/checkpoints 2>/dev/null | "
                    "grep -qx '[0-9]*'; do sleep 0.05; done; {}; wait $job",
                    job, action));
  }

  [[nodiscard]] Index newest_checkpoint() const {
    return std::stoll(shell("ls runs/cut/checkpoints | grep -x '[0-9]*' | sort -n | tail -1").output);
  }

  // The relative error of what a run has added to the weights.
  [[nodiscard]] double error_of_change(const std::string& run, const std::string& reference) const {
    const Arrays before = tensors("model/unet/diffusion_pytorch_model.safetensors");
    return difference(unet_of(run), unet_of(reference)) / difference(before, unet_of(reference));
  }

  static constexpr auto kEndless = "run_name=cut max_train_steps=1000000 checkpoint_every=2 ";
};

TEST_F(Ranks, ChangeTheWeightsAsOneLargerBatchDoes) {
  const std::string all = "random_flip=true caption_dropout=0.3 ";
  succeed("train tiny.yml run_name=one per_device_batch_size=4 " + all);
  succeed("train tiny.yml run_name=accumulated gradient_accumulation_steps=4 " + all);
  train_on(2, all + "run_name=two gradient_accumulation_steps=2");
  train_on(4, all + "run_name=four checkpoint_every=2");

  for (const std::string run : {"resumed", "broadcast"}) {
    ASSERT_EQ(
        shell(std::format("cp -r runs/four runs/{0} && rm -r runs/{0}/model runs/{0}/checkpoints/4", run))
            .status,
        0);
    EXPECT_THAT(train_on(2, all + std::format("run_name={} per_device_batch_size=2 "
                                              "enable_single_replica_ckpt_restoring={}",
                                              run, run == "broadcast")),
                HasSubstr("after 2 of 4 steps"));
  }
  for (const auto* run : {"accumulated", "two", "four", "resumed"}) {
    EXPECT_LT(error_of_change(run, "one"), 0.01) << run;
    EXPECT_THAT(metric(run, "learning/loss"), Pointwise(DoubleNear(1e-3), metric("one", "learning/loss")))
        << run;
  }
  EXPECT_EQ(difference(unet_of("broadcast"), unet_of("resumed")), 0);
}

TEST_F(Ranks, EndWhenOneIsKilledOrStoppedAndResumeToTheSameBytes) {
  std::string table;  // a stream, so that each rank has a position of its own
  for (int i = 0; i < 7; ++i)
    table += std::format(R"({{"image": "photos/{}.png", "text": "{}"}}{})", i % 3, i, '\n');
  write_file(folder_ / "table.jsonl", table);
  const std::string all = "hf_train_files=[table.jsonl] ema_decay=0.9 weights_dtype=bfloat16 ";

  const Outcome killed = meanwhile(on(2, all + kEndless), "kill -KILL $(cat pid1)");
  EXPECT_NE(killed.status, 0);
  EXPECT_THAT(killed.output, HasSubstr("Host 1 was lost in the phase"));

  // Once the resumed job has recorded a later step, it handles signals.
  const Outcome stopped = meanwhile(
      on(2, all + kEndless),
      std::format("while kill -0 $job && [ $(wc -l <runs/cut/metrics.jsonl) -le {} ]; do sleep 0.05; done; "
                  "kill -TERM $(cat pid1)",
                  metric("cut", "step").size() + 1));
  EXPECT_EQ(stopped.status, 143) << stopped.output;
  const Index saved = newest_checkpoint();
  EXPECT_THAT(stopped.output, HasSubstr(std::format("Stopped after {} of", saved)));

  for (const auto* run : {"cut", "whole"})
    train_on(2, all + std::format("run_name={} max_train_steps={}", run, saved + 3));
  EXPECT_EQ(difference(unet_of("cut"), unet_of("whole")), 0);
  EXPECT_EQ(metric("cut", "learning/loss"), metric("whole", "learning/loss"));
}

TEST_F(Ranks, MustHaveTheSameOptionsAndData) {
  const Outcome options = shell(on(2, "seed=$rank"));
  EXPECT_EQ(options.status, 2);
  EXPECT_THAT(options.output, HasSubstr("Host 1 has seed=1, but host 0 has 0"));

  ASSERT_EQ(
      shell("mkdir 0 1 && cp -r tiny.yml model photos 0 && cp -r 0/* 1 && echo other >1/photos/2.txt").status,
      0);
  const Outcome data = shell(on(2, "", "cd $rank"));
  EXPECT_EQ(data.status, 2);
  EXPECT_THAT(data.output, HasSubstr("Host 1 has another set of training data"));
}

TEST_F(Ranks, AllEndWithTheStatusOfDivergence) {
  const auto [status, output] = shell(on(2, "learning_rate=1e30 max_train_steps=20"));
  EXPECT_EQ(status, 3) << output;
  EXPECT_THAT(output, HasSubstr("Training diverged"));
}

TEST_F(Ranks, AProcessThatIsAloneHasNoSocketAndNoMpi) {
  const auto [status, output] =
      meanwhile(std::string("$brume train tiny.yml </dev/null ") + kEndless,
                "ls -l /proc/$job/fd/; grep -o libmpi /proc/$job/maps; kill -TERM $job");
  EXPECT_EQ(status, 143);
  EXPECT_THAT(output, AllOf(HasSubstr("/dev/null"), Not(HasSubstr("socket:")), Not(HasSubstr("libmpi"))));
}

}  // namespace
}  // namespace brume::testing
