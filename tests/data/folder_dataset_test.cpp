#include <gmock/gmock.h>

#include "data/source.h"
#include "data/videos.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Folder : public ::testing::Test {
 protected:
  Folder() {
    for (const auto* name : {"a.png", "more/b.JPG"})
      write_image(folder_ / name, Array(DType::F32, {4, 4, 3}));
  }

  std::shared_ptr<const Dataset> open() {
    options_.train_data_dir = folder_.path();
    options_.output_dir = folder_ / "runs";
    return Source(options_).dataset;
  }

  std::vector<std::string> captions(std::optional<std::string> default_caption = {}) {
    options_.default_caption = std::move(default_caption);
    const auto dataset = open();
    std::vector<std::string> found(dataset->size());
    for (Index i = 0; i < dataset->size(); ++i) found[i] = dataset->sample(i).caption;
    return found;
  }

  TempFolder folder_;
  Options options_;
};

TEST_F(Folder, TextFilesCaptionTheImagesBesideThem) {
  write_file(folder_ / "a.TXT",
             "\xEF\xBB\xBF"
             "a cat,\r\nasleep\r\n");
  write_file(folder_ / "._a.png", "left by macOS");
  EXPECT_TRUE(refuses([&] { captions(); }, {"b.JPG", "default_caption"}));
  EXPECT_THAT(captions("a dog"), ElementsAre("a cat, asleep", "a dog"));
}

TEST_F(Folder, AnExtensionThatAnEditorDoubledStillCaptions) {
  write_file(folder_ / "a.txt.txt", "a cat");
  EXPECT_THAT(captions("a dog"), ElementsAre("a cat", "a dog"));
}

TEST_F(Folder, RichTextIsRefusedUnderAnyName) {
  for (const auto* name : {"a.txt", "a.rtf", "a.txt.rtf"}) {
    write_file(folder_ / name, R"({\rtf1\ansi a cat})");
    EXPECT_TRUE(refuses([&] { captions("a dog"); }, {"a.png", "RTF", "Make Plain Text"})) << name;
    std::filesystem::remove(folder_ / name);
  }
}

TEST_F(Folder, TheCaptionsOfAnotherSplitAreNotStray) {
  for (const std::string name : {"train_0", "test_0"}) {
    std::filesystem::copy_file(folder_ / "a.png", folder_ / (name + ".png"));
    write_file(folder_ / (name + ".txt"), "words");
  }
  std::filesystem::remove_all(folder_ / "more");
  options_.train_split = "test";
  EXPECT_THAT(logged_by([&] { EXPECT_EQ(open()->size(), 1); }),
              ::testing::Not(HasSubstr("belong to no picture")));
}

TEST_F(Folder, UnreadablePicturesAndStrayCaptionsAreNamed) {
  for (const auto* name : {"a.CR2", "a.txt", "c.CR2", "c.txt", "d.psd", "lost.txt", "README.txt"})
    write_file(folder_ / name, "words");
  const std::string log = logged_by([&] { EXPECT_EQ(captions("a dog").size(), 2); });
  EXPECT_THAT(log, HasSubstr("2 in all, starting with " + (folder_ / "c.CR2").string()));
  EXPECT_THAT(log, HasSubstr("1 in all, starting with " + (folder_ / "lost.txt").string()));

  for (const auto* name : {"a.png", "more"}) std::filesystem::remove_all(folder_ / name);
  EXPECT_THAT(logged_by([&] { EXPECT_TRUE(refuses([&] { open(); }, {"has no images"})); }),
              HasSubstr("camera RAW"));
}

TEST_F(Folder, UnreadablePicturesAreNamedHoweverTheFolderIs) {
  const auto is_named = [&](const Path& file) {
    std::filesystem::create_directories(file.parent_path());
    write_file(file, "words");
    const std::string log = logged_by([&] { std::ignore = captions("a dog"); });
    std::filesystem::remove(file);
    return log.contains("1 in all, starting with " + file.string());
  };
  options_.dataset_name = std::exchange(options_.train_data_dir, std::nullopt);
  EXPECT_TRUE(is_named(folder_ / "raw/c.NEF"));
  EXPECT_FALSE(is_named(folder_ / "A.NEF"));
  for (const auto* split : {"train", "test"}) {
    std::filesystem::create_directory(folder_ / split);
    std::filesystem::copy_file(folder_ / "a.png", folder_ / split / "a.png");
  }
  EXPECT_TRUE(is_named(folder_ / "train/d.NEF"));
  options_.train_data_dir = std::exchange(options_.dataset_name, std::nullopt);
  EXPECT_TRUE(is_named(folder_ / "train/raw/d.NEF"));
  options_.train_split = "test";
  EXPECT_TRUE(is_named(folder_ / "test/e.NEF"));
}

TEST_F(Folder, TablesReadTheSameHoweverTheyWereSaved) {
  for (const auto& [name, text] : std::initializer_list<std::pair<const char*, const char*>>{
           {"metadata.csv", "file_name,text\na.png,\"a cat, asleep\"\nmore/b.JPG,a dog"},
           {"metadata.csv",
            "\xEF\xBB\xBFMy pictures\r\n\r\nText;File_Name\r\na cat, asleep;A.PNG\r\n;\r\na "
            "dog;more\\b.jpg\r\n"},
           {"Metadata.CSV", "image\ttext\r./a.png\ta cat, asleep\rmore/b.JPG\ta dog\r"},
           {"metadata.jsonl",
            "{\"file_name\": \"a.png\", \"text\": \"a cat, asleep\"}\r\n\r\n{\"text\": [\"a dog\"], "
            "\"file_name\": \"more/b.JPG\"}"}}) {
    write_file(folder_ / name, text);
    EXPECT_THAT(captions(), ElementsAre("a cat, asleep", "a dog")) << text;
    std::filesystem::remove(folder_ / name);
  }
}

TEST_F(Folder, EveryBadRowIsNamed) {
  write_file(folder_ / "a.png", "not a picture");
  write_file(folder_ / "metadata.csv", "file_name,text\na.png,one\ngone.png,two\n");
  EXPECT_TRUE(refuses([&] { captions(); }, {"row 2", "a.png", "row 3", "gone.png"}));
  write_file(folder_ / "metadata.csv", "file_name,text\na.png,one, two\n");
  EXPECT_TRUE(refuses([&] { captions(); }, {"row 2", "double quotes"}));
  write_file(folder_ / "metadata.csv", "file_name,text\na.png,\"one\nb.png,two\n");
  EXPECT_TRUE(refuses([&] { captions(); }, {"row 2", "does not close"}));
  write_file(folder_ / "metadata.csv", "file_name,text\na.png,\"one\nb.png,a 5\" nail\n");
  EXPECT_TRUE(refuses([&] { captions(); }, {"row 2", "does not close"}));
  write_file(folder_ / "metadata.csv", "file_name,prompt\na.png,one\n");
  EXPECT_TRUE(refuses([&] { captions(); }, {"prompt", "caption_column"}));
}

TEST_F(Folder, KohyasFolderNamesGiveRepeatsAndCaptions) {
  std::filesystem::rename(folder_ / "more", folder_ / "3_sks dog");
  std::filesystem::create_directory(folder_ / "2024_holiday");
  std::filesystem::rename(folder_ / "a.png", folder_ / "2024_holiday/a.png");
  write_file(folder_ / "2024_holiday/a.caption", "a beach");
  EXPECT_THAT(captions(), ElementsAre("a beach", "sks dog", "sks dog", "sks dog"));
  options_.folder_repeats = false;
  EXPECT_THAT(captions("plain"), ElementsAre("a beach", "plain"));
}

TEST_F(Folder, NoNameOfAPhotographMakesItASplitOrHidesIt) {
  for (const auto* name : {"train_station.png", "test.png", "no extension", "saved.jpg_large"})
    std::filesystem::copy(folder_ / "a.png", folder_ / name);
  write_file(folder_ / "notes.docx", std::string(100, 'x'));
  EXPECT_EQ(captions("").size(), 6);
}

TEST_F(Folder, StrayFilesAndEarlierRunsAreNotData) {
  for (int i = 0; i < 5; ++i) write_file(folder_ / std::format("more/{}.json", i), "{}");
  write_file(folder_ / "old/run/logs/host-0.log", "");
  write_image(folder_ / "old/run/samples/step-1.png", Array(DType::F32, {4, 4, 3}));
  write_file(folder_ / "a.txt", "of any a");
  write_file(folder_ / "a.png.txt", "of this a");
  EXPECT_THAT(captions("a dog"), ElementsAre("of this a", "a dog"));
}

TEST_F(Folder, OnlyTheTrainingSplitIsRead) {
  std::filesystem::rename(folder_ / "more", folder_ / "train");
  write_image(folder_ / "test/c.png", Array(DType::F32, {4, 4, 3}));
  write_file(folder_ / "metadata.csv", "file_name,text\ntest/c.png,held out\ntrain/b.JPG,a dog\n");
  EXPECT_THAT(captions(), ElementsAre("a dog"));
}

TEST_F(Folder, MasksAreNotSamples) {
  Array mask(DType::F32, {8, 8, 3});
  std::ranges::fill(mask.values<float>(), -1.0F);
  write_image(folder_ / "a-masklabel.png", mask);
  EXPECT_EQ(captions("").size(), 2);
  options_.masked_loss = true;
  const auto mask_of = [&](Index i) {
    return open()->picture(i, {2, 2}, 1).mask.value_or(Array()).to_vector<float>();
  };
  EXPECT_THAT(mask_of(0), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(mask_of(1), ElementsAre(255, 255, 255, 255));

  std::ranges::fill(mask.values<float>(), (1 / 127.5F) - 1);
  write_image(folder_ / "a-masklabel.png", mask);
  EXPECT_THAT(mask_of(0), ElementsAre(255, 255, 255, 255));

  write_image(folder_ / "a-masklabel.png", Array(DType::F32, {8, 16, 3}));
  EXPECT_TRUE(refuses([&] { open(); }, {"a.png", "16 x 8"}));
  std::filesystem::remove(folder_ / "a-masklabel.png");
  EXPECT_TRUE(refuses([&] { open(); }, {"masked_loss"}));
}

TEST_F(Folder, AFileThatChangesIsSeenAnew) {
  options_.default_caption = "";
  for (int i = 0; i < 70; ++i)
    std::filesystem::copy(folder_ / "a.png", folder_ / std::format("more/{}.png", i));
  const auto before = open();
  EXPECT_TRUE(std::filesystem::exists(folder_ / "runs/.cache/folders"));
  EXPECT_EQ(open()->sample(0).content, before->sample(0).content);
  const auto time = std::filesystem::last_write_time(folder_ / "a.png");
  write_image(folder_ / "a.png", Array(DType::F32, {4, 5, 3}));
  std::filesystem::last_write_time(folder_ / "a.png", time);
  EXPECT_THAT(logged_by([&] { open(); }), HasSubstr("apart from 71 that passed before"));
  EXPECT_NE(open()->sample(0).content, before->sample(0).content);
  EXPECT_EQ(open()->sample(0).size, (ImageSize{4, 5}));
  EXPECT_THROW(std::ignore = before->picture(0, {4, 4}, 1), InputError);
}

}  // namespace
}  // namespace brume::testing
