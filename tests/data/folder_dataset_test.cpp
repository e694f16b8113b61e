#include "data/folder_dataset.h"

#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using ::testing::ElementsAre;

class Folder : public ::testing::Test {
 protected:
  Folder() {
    for (const auto* name : {"a.png", "more/b.JPG"})
      write_image(folder_ / name, Array(DType::F32, {4, 4, 3}));
  }

  std::vector<std::string> captions(std::optional<std::string> default_caption = {}) {
    const auto dataset =
        open_folder_dataset({.path = folder_.path(), .default_caption = std::move(default_caption)});
    std::vector<std::string> found(dataset->size());
    for (Index i = 0; i < dataset->size(); ++i) found[i] = dataset->sample(i).caption;
    return found;
  }

  TempFolder folder_;
};

TEST_F(Folder, TextFilesCaptionTheImagesBesideThem) {
  write_file(folder_ / "a.TXT",
             "\xEF\xBB\xBF"
             "a cat,\r\nasleep\r\n");
  write_file(folder_ / "._a.png", "left by macOS");
  EXPECT_TRUE(refuses([&] { captions(); }, {"b.JPG", "default_caption"}));
  EXPECT_THAT(captions("a dog"), ElementsAre("a cat, asleep", "a dog"));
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

}  // namespace
}  // namespace brume::testing
