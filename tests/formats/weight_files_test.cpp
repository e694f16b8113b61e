#include "formats/weight_files.h"

#include "base/safetensors.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

float value_in(const TempFolder& folder, const std::string& name) {
  return open_weight_files(ModelFolder::open(folder.path())).read(name).to_vector<float>()[0];
}

TEST(WeightFiles, FullPrecisionIsPreferredToTheFloat16Variant) {
  const TempFolder folder;
  write_safetensors(folder / "diffusion_pytorch_model.fp16.safetensors",
                    {{"a", Array::scalar(1.0F).to(DType::F16)}});
  EXPECT_EQ(value_in(folder, "a"), 1);
  write_safetensors(folder / "diffusion_pytorch_model.safetensors", {{"a", Array::scalar(2.0F)}});
  EXPECT_EQ(value_in(folder, "a"), 2);
}

TEST(WeightFiles, ShardsAreJoinedAndAMissingOneIsNamed) {
  const TempFolder folder;
  write_file(folder / "model.safetensors.index.json",
             R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})");
  write_safetensors(folder / "1.safetensors", {{"a", Array::scalar(1.0F)}});
  EXPECT_TRUE(refuses([&] { value_in(folder, "a"); }, {"2.safetensors"}));
  write_safetensors(folder / "2.safetensors", {{"b", Array::scalar(2.0F)}});
  EXPECT_EQ(value_in(folder, "a") + value_in(folder, "b"), 3);
}

TEST(WeightFiles, SafetensorsArePreferredToPicklesAndThoseToFlax) {
  const TempFolder folder;
  write_file(folder / "flax_model.msgpack.index.json", R"({"weight_map": {"linear_1/kernel": "1.msgpack"}})");
  std::filesystem::copy(fixture("weight_files/flax.msgpack"), folder / "1.msgpack");
  EXPECT_EQ(value_in(folder, "linear_1.weight"), 0);
  std::filesystem::copy(fixture("weight_files/protocol5.bin"), folder / "pytorch_model.fp16.bin");
  EXPECT_EQ(value_in(folder, "scalar"), 1.5);
  write_safetensors(folder / "model.fp16.safetensors", {{"scalar", Array::scalar(2.0F)}});
  EXPECT_EQ(value_in(folder, "scalar"), 2);
}

TEST(WeightFiles, AFileUnderAnotherNameIsPointedOut) {
  const TempFolder folder;
  write_file(folder / "mine.bin", "");
  EXPECT_TRUE(refuses([&] { value_in(folder, "a"); }, {"no weights", "mine.bin"}));
  write_file(folder / "a-00001-of-00002.bin", "");
  EXPECT_TRUE(refuses([&] { value_in(folder, "a"); }, {"*.bin.index.json"}));
}

TEST(WeightFiles, AnIndexCannotLeadOutOfItsFolder) {
  const TempFolder folder;
  write_safetensors(folder / "outside.safetensors", {{"a", Array::scalar(1.0F)}});
  write_file(folder / "unet/model.safetensors.index.json",
             R"({"weight_map": {"a": "../outside.safetensors"}})");
  EXPECT_TRUE(refuses([&] { std::ignore = open_weight_files(ModelFolder::open(folder / "unet")); },
                      {"outside.safetensors"}));
}

}  // namespace
}  // namespace brume::testing
