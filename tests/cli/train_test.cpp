#include "cli/program.h"
#include "formats/image.h"
#include "support/expect.h"
#include "support/images.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

TEST_F(CommandLine, AResumedRunEqualsAnUndisturbedOne) {
  for (const std::string options : {"random_flip=true caption_dropout=0.3 ema_decay=0.9 noise_offset=0.1",
                                    "train_text_encoder=true weights_dtype=bfloat16 "
                                    "activations_dtype=bfloat16 gradient_accumulation_steps=2"}) {
    std::filesystem::remove_all(folder_ / "runs");
    succeed("train tiny.yml run_name=whole " + options);
    // As if it had been killed after step 3, with a checkpoint from step 2.
    succeed("train tiny.yml run_name=cut max_train_steps=3 checkpoint_every=2 save_final_checkpoint=false " +
            options);
    EXPECT_THAT(succeed("train tiny.yml run_name=cut " + options), HasSubstr("after 2 of 4 steps"));
    EXPECT_EQ(difference(unet_of("cut"), unet_of("whole")), 0);
    EXPECT_EQ(difference(tensors("runs/cut/checkpoints/4/state.safetensors"),
                         tensors("runs/whole/checkpoints/4/state.safetensors")),
              0);
    EXPECT_THAT(metric("cut", "step"), ElementsAre(0, 1, 2, 3));
    EXPECT_EQ(metric("cut", "learning/loss"), metric("whole", "learning/loss"));
  }
}

TEST_F(CommandLine, AccumulationCachingAndPreviewsDoNotChangeTheRun) {
  const std::string train = "train tiny.yml center_crop=true random_flip=true snr_gamma=5 ";
  succeed(train + "run_name=plain per_device_batch_size=2");
  for (const auto& [run, options] :
       {std::pair{"split", "gradient_accumulation_steps=2"},
        {"live", "per_device_batch_size=2 cache_latents_text_encoder_outputs=false"},
        {"previewed", "per_device_batch_size=2 sample_every=2"}}) {
    succeed(std::format("{} run_name={} {}", train, run, options));
    for (const auto* name : {"learning/loss", "learning/grad_norm"})
      EXPECT_THAT(metric(run, name), Pointwise(DoubleNear(1e-4), metric("plain", name))) << run;
  }
  for (const auto* file : {"step-2.png", "step-4.png"})
    EXPECT_TRUE(is_file(folder_ / "runs/previewed/samples" / file));
}

TEST_F(CommandLine, TheDumpShowsWhatTheModelSaw) {
  succeed(
      "train tiny.yml dump_dir=dump gradient_accumulation_steps=3 enable_data_shuffling=false "
      "train_text_encoder=true max_train_steps=1");
  const Arrays dump = tensors("dump/step-0.safetensors");
  EXPECT_EQ(dump.at("token_ids").type(), (TensorType{DType::I64, {3, 77}}));
  EXPECT_EQ(dump.at("text").shape(), (Shape{3, 77, 12}));
  EXPECT_EQ(dump.at("noisy_latents").shape(), (Shape{3, 4, 4, 4}));
  EXPECT_EQ(relative_error(channels_last(dump.at("pixels")).row(0), read_image(folder_ / "photos/0.png")), 0);
  const auto noise = dump.at("noise").to_vector<double>();
  const auto prediction = dump.at("prediction").to_vector<double>();
  double loss = 0;
  for (std::size_t i = 0; i < noise.size(); ++i)
    loss += std::pow(prediction[i] - noise[i], 2) / static_cast<double>(noise.size());
  EXPECT_NEAR(metric("tiny", "learning/loss")[0], loss, 1e-5);
  EXPECT_THAT(read_file(folder_ / "dump/step-0.json"), HasSubstr("photo number 2"));
}

TEST_F(CommandLine, TheResultHoldsWhatWasTrainedAndCopiesTheRest) {
  succeed("train tiny.yml run_name=unet prediction_type=v_prediction ema_decay=0.5");
  succeed("train tiny.yml run_name=both train_text_encoder=true train_new_unet=true");
  Arrays text = tensors("model/text_encoder/model.safetensors");
  text.erase("text_model.embeddings.position_ids");
  EXPECT_EQ(difference(tensors("runs/unet/model/text_encoder/model.safetensors"), text), 0);
  EXPECT_GT(difference(tensors("runs/both/model/text_encoder/model.safetensors"), text), 0);
  const Arrays unet = tensors("model/unet/diffusion_pytorch_model.safetensors");
  EXPECT_LT(difference(unet_of("unet"), unet), 0.05);
  EXPECT_GT(difference(unet_of("both"), unet), 0.3);
  EXPECT_EQ(relative_error(unet_of("unet")["conv_in.bias"],
                           tensors("runs/unet/checkpoints/4/state.safetensors")["ema/unet/conv_in.bias"]),
            0);
  EXPECT_THAT(read_file(folder_ / "runs/unet/model/scheduler/scheduler_config.json"),
              HasSubstr("v_prediction"));
}

TEST_F(CommandLine, TheRateWarmsUpAndFallsOverTheEpochs) {
  succeed(
      "train tiny.yml num_train_epochs=2 lr_schedule=linear warmup_steps_fraction=0.34 learning_rate=0.004 "
      "checkpoint_every=1");
  EXPECT_THAT(metric("tiny", "learning/current_learning_rate"),
              Pointwise(DoubleNear(1e-9), {0.0, 0.002, 0.004, 0.003, 0.002, 0.001}));
  EXPECT_EQ(shell("ls runs/tiny/checkpoints").output, "5\n6\n");
}

TEST_F(CommandLine, BadInputIsNamedBeforeAnyStep) {
  EXPECT_TRUE(is_refused("train tiny.yml lerning_rate=1", {"learning_rate"}));
  EXPECT_TRUE(is_refused("train tiny.yml resolution=30", {"resolution", "32"}));
  EXPECT_TRUE(is_refused("train tiny.yml hardware=tpu", {"hardware"}));
  EXPECT_TRUE(is_refused("train tiny.yml dump_dir=tiny.yml/dump", {"tiny.yml/dump"}));
  EXPECT_TRUE(is_refused("train tiny.yml pretrained_model_name_or_path=./nowhere", {"nowhere"}));

  const Path vae = folder_ / "model/vae/diffusion_pytorch_model.safetensors";
  Arrays weights = tensors(vae);
  weights["decoder.conv_in.bias"] = Array(DType::F32, {3});
  weights["stranger"] = Array(DType::F32, {3});
  write_safetensors(vae, weights);
  EXPECT_TRUE(is_refused("train tiny.yml", {"vae/diffusion_pytorch_model.safetensors", "stranger"}));
  weights.erase("stranger");
  write_safetensors(vae, weights);
  EXPECT_TRUE(is_refused("train tiny.yml", {"decoder.conv_in.bias", "[16]"}));
  write_file(folder_ / "photos/1.png", "damaged");
  EXPECT_TRUE(is_refused("train tiny.yml", {"photos/1.png"}));
}

TEST_F(CommandLine, AResumeThatCannotBeRightIsRefusedAndOtherChangesAreReported) {
  succeed("train tiny.yml max_train_steps=1");
  EXPECT_TRUE(is_refused("train tiny.yml train_text_encoder=true", {"train_text_encoder", "run_name"}));
  EXPECT_TRUE(is_refused("train tiny.yml pretrained_model_name_or_path=" + fixture("models/sd2").string(),
                         {"sd2", "run_name"}));
  EXPECT_THAT(succeed("train tiny.yml learning_rate=0.5e-3"), HasSubstr("learning_rate was"));
}

TEST_F(CommandLine, AFinishedRunIsNeverReplacedByLessOrByOtherWork) {
  succeed("train tiny.yml checkpoint_every=-1");
  const Arrays result = unet_of("tiny");
  EXPECT_THAT(succeed("train tiny.yml max_train_steps=2"), HasSubstr("is finished"));
  EXPECT_TRUE(is_refused("train tiny.yml seed=1 max_train_steps=9", {"seed", "run_name"}));
  EXPECT_EQ(difference(unet_of("tiny"), result), 0);
  succeed("train tiny.yml run_name=kept");
  EXPECT_TRUE(is_refused("train tiny.yml run_name=kept random_flip=true", {"random_flip", "run_name"}));
}

TEST_F(CommandLine, AFinishedRunGetsAdviceThatWorks) {
  const std::string train = "train tiny.yml save_final_checkpoint=false lr_schedule=cosine ";
  const std::string start = "pretrained_model_name_or_path=runs/tiny/model save_final_checkpoint=true";
  succeed(train);
  EXPECT_THAT(succeed(train), AllOf(HasSubstr("is finished"), HasSubstr(start), Not(HasSubstr("Raise"))));
  EXPECT_TRUE(is_refused(train + "max_train_steps=6", {"save_final_checkpoint=false", start}));
  const std::string steady = "train tiny.yml save_final_checkpoint=false run_name=steady ";
  succeed(steady);
  EXPECT_TRUE(is_refused(steady + "max_train_steps=6", {"finished after 4 steps", "runs/steady/model"}));
  const std::string next = train + "run_name=next num_train_epochs=1 " + start;
  succeed(next);
  EXPECT_THAT(succeed(next), HasSubstr("Raise num_train_epochs"));
}

TEST_F(CommandLine, WhatWouldBeLostIsSaidBeforehandAndWhatWasLostAfterwards) {
  // Without its result, the run leaves what a killed one does.
  const std::string job = " tiny.yml checkpoint_every=-1 save_optimizer=false save_model=false";
  for (const std::string command : {"check", "train"})
    EXPECT_THAT(succeed(command + job),
                AllOf(HasSubstr("checkpoint_every"), HasSubstr("save_final_checkpoint=true"),
                      HasSubstr("save_optimizer=true"), Not(HasSubstr("starts again"))));
  EXPECT_THAT(succeed("train tiny.yml"),
              AllOf(HasSubstr("had taken 4 steps, but starts again from step 0"),
                    HasSubstr("checkpoint_every=-1"), Not(HasSubstr("save_optimizer"))));
}

TEST_F(CommandLine, ARunInsideItsDataContinuesFromAnotherDirectory) {
  succeed("train tiny.yml output_dir=photos/runs sample_prompts=a save_model=false max_train_steps=1");
  const Outcome outcome = shell(
      "cd photos && $brume generate sd15 run_name=tiny resolution=32 num_inference_steps=1 && rm 2.png && "
      "$brume train ../tiny.yml train_data_dir=. pretrained_model_name_or_path=../model");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output,
              ::testing::AllOf(HasSubstr("checkpoints/1"), HasSubstr("had 3 samples and now has 2")));
}

TEST_F(CommandLine, LimitsOnThreadsAndInstructionsDoNotChangeTheLoss) {
  const std::string train = "$brume train tiny.yml max_train_steps=2 run_name=";
  ASSERT_EQ(shell(train + "plain").status, 0);
  for (int run = 0; const auto* limit : {"OMP_NUM_THREADS=3 OMP_THREAD_LIMIT=1",
                                         "OMP_NUM_THREADS=5 OMP_DYNAMIC=true", "ONEDNN_MAX_CPU_ISA=SSE41"}) {
    ASSERT_EQ(shell(std::format("{} {}{}", limit, train, ++run)).status, 0);
    EXPECT_THAT(metric(std::to_string(run), "learning/loss"),
                Pointwise(DoubleNear(1e-4), metric("plain", "learning/loss")))
        << limit;
  }
}

TEST_F(CommandLine, WhatScratchMemoryHeldBeforeSpoilsNoGradient) {
  for (const auto* options :
       {"resolution=16 per_device_batch_size=100", "resolution=16 per_device_batch_size=33",
        "resolution=8 per_device_batch_size=100"}) {
    std::filesystem::remove_all(folder_ / "runs");
    EXPECT_THAT(
        succeed(std::format("train tiny.yml dataset_type=synthetic activations_dtype=bfloat16 {}", options)),
        ::testing::Not(HasSubstr("not finite")));
  }
}

TEST_F(CommandLine, AMistypedTokenIsNotRepeated) {
  write_file(folder_ / "bad.yml", "base: sd15\nhf_access_token=hf_secret\n");
  for (const auto* arguments :
       {"train tiny.yml --hf_access_token=hf_secret", "trian tiny.yml hf_access_token=hf_secret",
        "train bad.yml", "train tiny.yml hf_access_token hf_secret"}) {
    const Outcome outcome = brume(arguments);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_FALSE(outcome.output.contains("hf_secret")) << outcome.output;
  }
}

TEST_F(CommandLine, ARunSavesThoughItsOutputPipeHasClosed) {
  EXPECT_EQ(shell("$brume train tiny.yml log_period=1 2>&1 | true").status, 0);
  EXPECT_TRUE(is_file(folder_ / "runs/tiny/model/model_index.json"));
}

TEST_F(CommandLine, ADivergedRunEndsWithStatus3AndNoModel) {
  EXPECT_EQ(brume("train tiny.yml learning_rate=1e30 max_train_steps=20").status, 3);
  EXPECT_EQ(brume("train tiny.yml learning_rate=1e30 max_train_steps=2").status, 3);
  EXPECT_FALSE(std::filesystem::exists(folder_ / "runs/tiny/model"));
}

TEST_F(CommandLine, ASignalSavesAndExitsAndARivalIsRefused) {
  const Outcome outcome = shell(
      "$brume train tiny.yml dataset_type=synthetic max_train_steps=1000000 hf_access_token=hf_secret & "
      "while kill -0 $! && [ ! -s runs/tiny/metrics.jsonl ]; do sleep 0.05; done; "
      "$brume train tiny.yml; kill -TERM $!; wait $!");
  EXPECT_EQ(outcome.status, 143);
  EXPECT_THAT(outcome.output, HasSubstr("Another process"));
  EXPECT_TRUE(is_file(
      folder_ / std::format("runs/tiny/checkpoints/{}/state.safetensors", metric("tiny", "step").size())));
  EXPECT_EQ(shell("grep -r hf_secret runs").output, "");
}

TEST_F(CommandLine, TheQuickstartLearnsAndDrawsItsGrid) {
  EXPECT_THAT(succeed("train quickstart max_train_steps=40 per_device_batch_size=4 num_inference_steps=2"),
              HasSubstr("of 24 samples"));
  const std::vector<double> losses = metric("quickstart", "learning/loss");
  EXPECT_LT(losses.back(), 0.7 * losses.front());
  EXPECT_GT(read_image(folder_ / "runs/quickstart/samples/step-40.png").shape()[1], 500);
}

}  // namespace
}  // namespace brume::testing
