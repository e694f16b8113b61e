#include "base/files.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/random.h"
#include "base/safetensors.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

TEST(Safetensors, EveryTypeReadsBackAsItWasWritten) {
  const TempFolder folder;
  Arrays arrays{{"scalar", Array::scalar(3.5F)}, {"empty", Array(DType::F32, {0, 2})}};
  for (const DType dtype : {DType::BF16, DType::F16, DType::F64, DType::I64, DType::U8})
    arrays[std::string(name_of(dtype))] = Array::of<float>({3, 1}, {0, 1, 200}).to(dtype);
  write_safetensors(folder / "a.safetensors", arrays, {{"key", "value"}});
  const SafetensorsFile file(folder / "a.safetensors");
  EXPECT_EQ(file.metadata().at("key"), "value");
  for (const auto& [name, values] : arrays) {
    EXPECT_EQ(file.types().at(name), values.type());
    EXPECT_EQ(file.read(name).to_vector<double>(), values.to_vector<double>());
  }
  EXPECT_EQ(file.read("float16").to_vector<float>(), (std::vector<float>{0, 1, 200}));
}

TEST(Safetensors, AFileCutOrExtendedAnywhereIsNamed) {
  const TempFolder folder;
  const Path file = folder / "a.safetensors";
  write_safetensors(file, {{"x", Random(0, "x").normal({3, 2})}});
  const std::string whole = read_file(file);
  for (std::size_t size = 0; size < whole.size() + 3; size += 3) {
    if (size == whole.size()) continue;
    write_file(file, (whole + "abc").substr(0, size));
    EXPECT_TRUE(refuses([&] { SafetensorsFile{file}; }, {"a.safetensors"})) << size;
  }
  write_file(file, "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_TRUE(refuses([&] { SafetensorsFile{file}; }, {"git lfs pull"}));
}

TEST(Files, AFolderThatFailsHalfWayLeavesTheOldOne) {
  const TempFolder folder;
  write_folder(folder / "model", [](const Path& to) { write_file(to / "a", "old"); });
  const auto interrupted = [](const Path& to) {
    write_file(to / "a", "new");
    fail("The disk is full.");
  };
  EXPECT_THROW(write_folder(folder / "model", interrupted), Error);
  EXPECT_EQ(read_file(folder / "model/a"), "old");
}

TEST(Json, DeepNestingIsRefusedAndStringsAreLeftAlone) {
  EXPECT_TRUE(refuses([] { std::ignore = parse_json(std::string(1'000'000, '['), "deep.json"); },
                      {"deep.json", "nested"}));
  EXPECT_EQ(parse_json(R"(["NaN \" Infinity [", NaN])", "a").dump(), R"(["NaN \" Infinity [",null])");
}

}  // namespace
}  // namespace brume::testing
