// Training on each engine, with and without rematerialisation, against the native engine's.
#include "engine/training.h"

#include "engine/native/native_engine.h"
#include "support/engines.h"

namespace brume::testing {
namespace {

const RematPolicy kOffloading{.saved = {"query_proj"},
                              .offloaded = {std::string(kBlockInputs), "attn_output"}};

TEST(Remat, ChangesNoResultAndSavesMemory) {
  const auto scratch_with = [](const RematPolicy& policy) {
    const TrainingResult result = train_small_unet(*make_native_engine(), {.remat = policy});
    EXPECT_TRUE(agree(result, native_result(), 1e-6, 1e-3));
    return result.footprint.scratch;
  };
  const Index least = scratch_with({});
  const Index with_products = scratch_with({.saved = {std::string(kProducts)}});
  EXPECT_LT(least, with_products);
  EXPECT_LT(with_products, native_result().footprint.scratch);
  EXPECT_LT(scratch_with(kOffloading), with_products);
}

TEST(XlaTraining, MatchesTheNativeEngine) {
  EXPECT_TRUE(agree(train_small_unet(*make_xla_engine(xla_under_test())), native_result()));
}

TEST(XlaTraining, MatchesItWithRematerialisationAndOffloading) {
  EXPECT_TRUE(
      agree(train_small_unet(*make_xla_engine(xla_under_test()), {.remat = kOffloading}), native_result()));
}

// Adam's first steps follow each gradient's sign, which rounding flips where it is near zero.
TEST(XlaTraining, StaysCloseInBfloat16AndRepeatsExactly) {
  XlaSettings settings = xla_under_test();
  settings.deterministic = true;
  const auto train = [&] {
    return train_small_unet(*make_xla_engine(settings), {.activations = DType::BF16});
  };
  const TrainingResult result = train();
  EXPECT_TRUE(agree(train(), result, 0, 0));
  EXPECT_TRUE(agree(result, native_result(), 2e-3, 0.6));
}

}  // namespace
}  // namespace brume::testing
