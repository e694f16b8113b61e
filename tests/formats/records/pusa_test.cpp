#include "formats/records/pusa.h"

#include <gmock/gmock.h>

#include "base/random.h"
#include "formats/records/example.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Pusa : public ::testing::Test {
 protected:
  Pusa() { std::filesystem::copy(fixture("pusa"), folder_.path(), std::filesystem::copy_options::recursive); }

  [[nodiscard]] DatasetFiles find(std::optional<Layout> layout = {}) const {
    return find_dataset_files(
        Storage(), {.name = folder_.path(), .layout = layout, .takes_videos = [] { return true; }});
  }
  [[nodiscard]] PusaFolder open() const { return {Storage(), find().files, {}}; }

  TempFolder folder_;
  Path long_ = folder_ / "train/long.mp4.tensors.pth";
};

TEST_F(Pusa, IsKnownByItsFiles) {
  write_file(folder_ / "train/long.mp4", "a video");
  EXPECT_EQ(find().layout, Layout::Pusa);
  EXPECT_EQ(find(Layout::TfRecord).layout, Layout::Pusa);
  EXPECT_EQ(find(Layout::Images).layout, Layout::Images);
  EXPECT_EQ(find().files.size(), 3);
}

TEST_F(Pusa, GivesFloat32ExamplesWithoutUnitAxes) {
  ASSERT_EQ(open().size(), 2);
  const Record record = open().at(0);
  ASSERT_EQ(record.problem, "");
  const ExampleView example = parse_example(record.example);
  const Array latents = parse_tensor(example.bytes.at("latents").at(0));
  const Array text = parse_tensor(example.bytes.at("encoder_hidden_states").at(0));
  ASSERT_EQ(latents.type(), (TensorType{DType::F32, {16, 3, 2, 4}}));
  ASSERT_EQ(text.type(), (TensorType{DType::F32, {6, 8}}));
  for (Index i = 0; i < latents.size(); ++i)
    ASSERT_EQ(latents.values<float>()[i], static_cast<float>(i % 251));
  EXPECT_EQ(text.values<float>().back(), -47);
  EXPECT_EQ(example.bytes.at("caption").at(0), "3 latent frames, counting");
}

TEST_F(Pusa, TheFirstColumnNamesTheVideosWhateverItIsCalled) {
  for (const char* table :
       {"video\r\nshort.mp4\r\n", "\xEF\xBB\xBFname;prompt\nshort.mp4;a, b", ",file_name\n0,short.mp4\n"}) {
    write_file(folder_ / "metadata.csv", table);
    ASSERT_EQ(open().size(), 1) << table;
    EXPECT_THAT(open().at(0).where, HasSubstr("short.mp4.tensors.pth")) << table;
    EXPECT_EQ(open().at(0).problem, "") << table;
  }
}

TEST_F(Pusa, BadFilesAreNamed) {
  const std::string whole = read_file(long_);
  write_file(long_, whole.substr(0, whole.size() / 2));
  EXPECT_THAT(open().at(0).problem, HasSubstr(long_.string() + " is damaged"));
  write_file(long_, "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(open().at(0).problem, HasSubstr("git lfs pull"));
  std::filesystem::remove(long_);
  EXPECT_THAT(open().at(0).problem, AllOf(HasSubstr("no file"), HasSubstr("long.mp4")));
  EXPECT_EQ(open().at(1).problem, "");
}

TEST_F(Pusa, SurvivesChangedBytes) {
  const std::string whole = read_file(long_);
  for (Index round = 0; round < 200; ++round) {
    Random random(round, "damage");
    std::string bytes = whole;
    bytes[random.below(std::ssize(bytes))] = static_cast<char>(random.below(256));
    Storage().write(long_, bytes, /*durable=*/false);
    const Record record = open().at(0);
    EXPECT_NE(record.problem.empty(), record.example.empty()) << round;
    EXPECT_THAT(record.problem, Not(HasSubstr("/proc/"))) << round;
  }
}

}  // namespace
}  // namespace brume::testing
