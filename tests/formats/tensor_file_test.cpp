#include "formats/tensor_file.h"

#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "base/error.h"
#include "base/safetensors.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;
using namespace std::string_literals;

constexpr std::array kTorchFiles{"archive.ckpt", "protocol5.bin", "stream.ckpt", "deflated.ckpt",
                                 "float8.safetensors"};

Path sample(const std::string& name) { return fixture("weight_files") / name; }

void expect_same(const std::string& file, const std::string& expected_file) {
  SCOPED_TRACE(file);
  const StoredTensors actual = open_tensor_file(sample(file));
  const SafetensorsFile expected(sample(expected_file));
  ASSERT_EQ(actual.types, expected.types());
  for (const auto& [name, type] : actual.types) {
    EXPECT_EQ(actual.read(name).type(), type) << name;
    EXPECT_EQ(actual.read(name).to_vector<double>(), expected.read(name).to_vector<double>()) << name;
  }
}

void read_all(const Path& file) {
  const StoredTensors stored = open_tensor_file(file);
  for (const auto& [name, type] : stored.types) EXPECT_EQ(stored.read(name).type(), type);
}

class TensorFile : public ::testing::Test {
 protected:
  StoredTensors open(const Arrays& arrays, const Metadata& metadata = {}) const {
    write_safetensors(file(), arrays, metadata);
    return open_tensor_file(file());
  }

  ::testing::AssertionResult refuses_bytes(std::string_view bytes, std::string_view phrase) const {
    write_file(file(), bytes);
    return refuses([&] { read_all(file()); }, {"mine.ckpt", phrase});
  }

  Path file() const { return folder_ / "mine.ckpt"; }

 private:
  TempFolder folder_;
};

Array text(std::string_view letters) {
  return Array::copy_of({DType::U8, {std::ssize(letters)}}, std::as_bytes(std::span(letters)));
}

TEST_F(TensorFile, EveryFormOfPyTorchsGivesItsViewsTypesAndFloat8) {
  for (const auto* name : kTorchFiles) expect_same(name, "torch_expected.safetensors");
  EXPECT_FALSE(is_file("was-run"));
}

TEST_F(TensorFile, FlaxsArraysGetPyTorchsNamesAndAxes) {
  expect_same("flax.msgpack", "flax_expected.safetensors");
}

TEST_F(TensorFile, TensorsOfAnArchiveAreMappedFromIt) {
  const auto mappings = [] {
    std::ifstream table("/proc/self/maps");
    return std::string(std::istreambuf_iterator<char>(table), {});
  };
  const StoredTensors stored = open_tensor_file(sample("archive.ckpt"));
  EXPECT_FALSE(mappings().contains("archive.ckpt"));
  const Array held = stored.read("offset");
  EXPECT_TRUE(mappings().contains("archive.ckpt"));
}

TEST_F(TensorFile, ScaledWeightsAreMultipliedOutAndTheirHelpersHidden) {
  const Array weight = Array::of<float>({2, 2}, {1, 2, 3, 4}).to(DType::BF16);
  const StoredTensors older = open({{"model.scaled_fp8", Array(DType::F32, {0})},
                                    {"model.a.weight", weight},
                                    {"model.a.scale_weight", Array::scalar(0.5F)},
                                    {"model.a.scale_input", Array::scalar(9.0F)}});
  EXPECT_EQ(older.types, (TensorTypes{{"model.a.weight", {DType::F32, {2, 2}}}}));
  EXPECT_THAT(older.read("model.a.weight").to_vector<float>(), ElementsAre(0.5, 1, 1.5, 2));

  const StoredTensors newer =
      open({{"a.weight", weight},
            {"a.weight_scale", Array::of<float>({2, 1}, {2, 10})},
            {"a.comfy_quant", text(R"({"format": "float8_e4m3fn"})")}},
           {{"_quantization_metadata", R"({"layers": {"a": {"format": "float8_e5m2"}}})"}});
  EXPECT_THAT(newer.types, ElementsAre(Key("a.weight")));
  EXPECT_THAT(newer.read("a.weight").to_vector<float>(), ElementsAre(2, 4, 30, 40));
  EXPECT_TRUE(newer.metadata.empty());
}

TEST_F(TensorFile, OtherQuantisationsAreRefusedByName) {
  EXPECT_TRUE(refuses_bytes("GGUF\3\0\0\0\1\0\0\0"s, "GGUF"));
  EXPECT_TRUE(refuses_bytes(read_file(sample("int8.bin")), "int8"));
  EXPECT_TRUE(refuses([&] { open({{"a.weight.quant_state.bitsandbytes__nf4", text("{}")}}); }, {"NF4"}));
  EXPECT_TRUE(refuses([&] { open({{"a.comfy_quant", text(R"({"format": "nvfp4"})")}}); }, {"nvfp4"}));
  EXPECT_TRUE(
      refuses([&] { open({}, {{"_quantization_metadata", R"({"layers": {"a": "mxfp8"}})"}}); }, {"mxfp8"}));
  EXPECT_TRUE(refuses(
      [&] {
        open({{"a.weight", Array(DType::BF16, {4, 4})}, {"a.weight_scale", Array(DType::F32, {2, 2})}});
      },
      {"each block"}));
}

TEST_F(TensorFile, OtherFilesAreToldApart) {
  EXPECT_TRUE(refuses_bytes("", "no safetensors, PyTorch or Flax"));
  EXPECT_TRUE(refuses_bytes("<!DOCTYPE html>", "no safetensors, PyTorch or Flax"));
  EXPECT_TRUE(refuses_bytes("version https://git-lfs.github.com/spec/v1", "git lfs pull"));
  EXPECT_TRUE(refuses_bytes("\x80\x02}.", "not one that torch.save wrote"));
}

TEST_F(TensorFile, EndlessNestingAndSelfReferenceAreRefused) {
  const std::string start = "\x80\x02N.M\xe9\x03.}.";  // what comes before the contents of a stream
  EXPECT_TRUE(refuses_bytes(start + "N" + std::string(200'000, '\x85') + ".].", "no dictionary of tensors"));
  EXPECT_TRUE(refuses_bytes(start + std::string(3'000'001, '('), "more than"));
  // A parameter whose tensor is that parameter.
  EXPECT_TRUE(refuses_bytes(start + "}Nctorch._utils\n_rebuild_parameter\n]q\1Rq\2h\1h\2a0s.].", "itself"));
  std::string maps;
  for (int depth = 0; depth < 100'000; ++depth) maps += "\x81\xa0";
  EXPECT_TRUE(refuses_bytes(maps, "Flax"));
}

TEST_F(TensorFile, ACutFileIsRefusedAndAChangedOneIsRefusedOrRead) {
  std::mt19937 generator(1);  // NOLINT(bugprone-random-generator-seed): the same on every run
  std::vector<std::string> names(kTorchFiles.begin(), kTorchFiles.end());
  names.emplace_back("flax.msgpack");
  const auto write = [&](std::string_view bytes) { std::ofstream(file(), std::ios::binary) << bytes; };
  for (const std::string& name : names) {
    const std::string whole = read_file(sample(name));
    for (int trial = 0; trial < 300; ++trial) {
      SCOPED_TRACE(std::format("{}, trial {}", name, trial));
      write(whole.substr(0, generator() % whole.size()));
      EXPECT_TRUE(refuses([&] { read_all(file()); }, {"mine.ckpt"}));
      std::string changed = whole;
      for (int i = 0; i <= trial % 3; ++i)
        changed[generator() % whole.size()] = static_cast<char>(generator());
      write(changed);
      try {
        read_all(file());
      } catch (const InputError& problem) {
        EXPECT_THAT(problem.what(), HasSubstr("mine.ckpt"));
      }
    }
  }
}

}  // namespace
}  // namespace brume::testing
