#include "config/options.h"

#include <gmock/gmock.h>

#include "config/built_in.h"
#include "config/printing.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

Options from_yaml(std::string_view text, const std::vector<std::string>& overrides = {}) {
  const TempFolder folder;
  write_file(folder / "mine.yml", text);
  return load_options(folder / "mine.yml", overrides);
}

TEST(Options, ARunIsNamedByItsWholePreset) {
  EXPECT_EQ(load_options("wan-t2v-1.3b").run_name, "wan-t2v-1.3b");
}

TEST(Options, OverridesOutrankTheFileWhichOutranksItsPreset) {
  const Options options =
      from_yaml("base: sd21\nseed: 1\nlearning_rate: 2e-5\ntimestep_bias: {strategy: later}\n",
                {"seed=2", "timestep_bias.multiplier=3", "prompt=a cat: 1=2, #3"});
  EXPECT_EQ(options.resolution, 768);
  EXPECT_EQ(options.learning_rate, 2e-5);
  EXPECT_EQ(options.seed, 2);
  EXPECT_EQ(options.timestep_bias.strategy, Options::BiasStrategy::Later);
  EXPECT_EQ(options.timestep_bias.multiplier, 3);
  EXPECT_EQ(options.prompt, "a cat: 1=2, #3");
  EXPECT_EQ(options.run_name, "mine");
  EXPECT_TRUE(options.given("learning_rate"));
  EXPECT_FALSE(options.given("resolution"));
}

TEST(Options, MistakesAreRefusedWithTheNearestValidSpelling) {
  const auto with = [](const std::string& setting) {
    return [=] { std::ignore = load_options("sd15", {setting}); };
  };
  EXPECT_TRUE(refuses(with("lerning_rate=1"), {"lerning_rate", "learning_rate"}));
  EXPECT_TRUE(refuses(with("lr_schedule=cosin"), {"cosin", "cosine"}));
  EXPECT_TRUE(refuses(with("weights_dtype=float16"), {"bfloat16"}));
  EXPECT_TRUE(refuses(with("per_device_batch_size=0"), {"per_device_batch_size"}));
  EXPECT_TRUE(refuses(with("learning_rate=nan"), {"learning_rate"}));
  EXPECT_TRUE(refuses(with("train_new_text_encoder=true"), {"train_text_encoder"}));
  EXPECT_TRUE(refuses([] { std::ignore = load_options("quickstat"); }, {"quickstart"}));
  EXPECT_TRUE(refuses([] { from_yaml("base: sd15\n\nsed: 1\n"); }, {"mine.yml", "3", "seed"}));
}

TEST(Options, OtherTrainersNamesLeadToOurs) {
  for (const auto& [theirs, ours] : {std::pair{"batch_size", "is per_device_batch_size."},
                                     {"train_batch_sise", "is per_device_batch_size."},
                                     {"lr", "is learning_rate."},
                                     {"network_dim", "is lora_rank."},
                                     {"steps", "max_train_steps"}})
    EXPECT_TRUE(refuses([&] { std::ignore = load_options("sd15", {std::string(theirs) + "=2"}); }, {ours}));
}

TEST(Options, AFileFromWindowsReadsTheSame) {
  EXPECT_EQ(to_yaml(from_yaml("\xEF\xBB\xBF"
                              "base: sd15\r\n\r\nrandom_flip: TRUE\r\n")),
            to_yaml(from_yaml("base: sd15\nrandom_flip: true\n")));
}

TEST(Options, WhatIsPrintedReadsBackWithoutTheToken) {
  for (const std::string& preset : preset_names()) {
    const Options options = load_options(
        preset, {"hf_access_token=hf_secret", "negative_prompt=\"null\": 'é'\n- x", "default_caption="});
    const std::string text = to_yaml(options, /*with_help=*/true);
    EXPECT_THAT(text, ::testing::Not(::testing::HasSubstr("hf_secret")));
    EXPECT_EQ(to_yaml(from_yaml(text)), to_yaml(options));
    EXPECT_EQ(from_yaml(text).negative_prompt, options.negative_prompt);
  }
}

TEST(Options, TheManualListsThemAsTheyAreDeclared) {
  const Path page = fixture("../../docs/options.md");
  const std::string text = read_file(page);
  if (std::getenv("BRUME_UPDATE_DOCS") != nullptr)
    write_file(page, text.substr(0, text.find("\n## Run\n")) + options_reference());
  EXPECT_TRUE(read_file(page).ends_with(options_reference())) << "Run this test with BRUME_UPDATE_DOCS=1.";
}

}  // namespace
}  // namespace brume::testing
