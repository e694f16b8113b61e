#include "formats/records/dataset_files.h"

#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using Names = std::vector<std::string>;

class Dataset {
 public:
  explicit Dataset(const Names& names, std::string_view readme = {}) {
    std::filesystem::create_directory(root);
    for (const std::string& name : names) Storage().write(root + "/" + name, "x", /*durable=*/false);
    if (!readme.empty()) Storage().write(root + "/README.md", readme, /*durable=*/false);
  }

  DatasetFiles find(DatasetRequest request = {}) const {
    request.name = request.name.empty() ? root : root + "/" + request.name;
    return find_dataset_files(Storage(), request);
  }

  Names names(const DatasetRequest& request = {}) const {
    Names found;
    for (const FileInfo& file : find(request).files) found.push_back(file.address.substr(root.size() + 1));
    return found;
  }

  TempFolder folder;
  std::string root = folder / "my test [1]";
};

TEST(DatasetFiles, VideosCountOnlyForModelsThatTakeThem) {
  const DatasetRequest clips{.takes_videos = [] { return true; }};
  const Dataset videos({"metadata.csv", "train/a.mp4", "train/a.txt", "test/b.MOV"});
  EXPECT_EQ(videos.names(clips), (Names{"metadata.csv", "train/a.mp4", "train/a.txt"}));
  EXPECT_TRUE(refuses([&] { videos.find(); }, {"has videos", "still pictures"}));
  EXPECT_EQ(Dataset({"data.parquet", "demo/1.mp4", "demo/2.mp4"}).names(), Names{"data.parquet"});
}

TEST(DatasetFiles, NamesTellTheSplits) {
  struct Case {
    Names train;
    Names validation;
    Names neither;
  };
  for (const auto& [train, validation, neither] : std::initializer_list<Case>{
           {{"data/train-00000-of-00002.parquet", "data/train-00001-of-00002-ab12.parquet"},
            {"data/validation-00000-of-00001.parquet"},
            {"train/a.csv", "figure.png", "dataset_infos.json"}},
           {{"Training/b/2.jsonl", "my_train2/test.jsonl"},
            {"set.dev/1.jsonl"},
            {"train.jsonl", "strain/1.jsonl"}},
           {{"a/my-train_1.csv.gz", "train.tsv"}, {"val.csv"}, {"trainer.csv", "eval.csv", "train.md"}},
           {{"train_1.png", "train_2.png"}, {"valid_1.png"}, {"logo.png"}}}) {
    Names all = train;
    all.append_range(validation);
    const Names both = all;
    all.append_range(neither);
    const Dataset dataset(all);
    EXPECT_EQ(dataset.names(), train);
    EXPECT_EQ(dataset.names({.split = "validation"}), validation);
    EXPECT_EQ(dataset.names({.split = "train + validation+train"}), both);
    EXPECT_TRUE(
        refuses([&] { dataset.find({.split = "other"}); }, {"\"other\"", "\"train\"", "\"validation\""}));
  }
  EXPECT_EQ(Dataset({"a.jpg", "b.jpg", "train_station.jpg"}).names().size(), 3);
  EXPECT_EQ(Dataset({"a.csv", "test.csv", "train.csv"}).names({.split = "all"}).size(), 3);
  EXPECT_TRUE(refuses([] { Dataset({"a.csv"}).find({.split = "train[:10%]"}); }, {"max_train_samples"}));
}

TEST(DatasetFiles, TheCommonestExtensionTellsTheLayout) {
  struct Case {
    Layout layout;
    Names data;
    Names others;
  };
  for (const auto& [layout, data, others] : std::initializer_list<Case>{
           {Layout::Parquet,
            {"a.PARQUET"},
            {"README.md", "dataset_infos.json", "LICENSE.txt", "load.py", "a.zip"}},
           {Layout::Json, {"a.jsonl.zst", "b.json.gz"}, {"a.csv", "metadata.jsonl"}},
           {Layout::Csv, {"metadata.csv"}, {}},
           {Layout::Text, {"list.txt"}, {}},
           {Layout::WebDataset,
            {"0.tar", "1.tar.gz"},
            {"0.parquet", "1.parquet", "0_stats.json", "1_stats.json"}},
           {Layout::TfRecord,
            {"a.tfrecord-00000-of-00004", "file_99-1.tfrec", "file_100-2.tfrec"},
            {"features.json"}},
           {Layout::ArrayRecord, {"a.array_record-00001-of-00002", "b.arrayrecord"}, {}},
           {Layout::Images,
            {"a.JPG", "a.txt", "b.txt", "metadata.parquet", "training notes.txt"},
            {"a.json", "b.json"}}}) {
    Names all = data;
    all.append_range(others);
    const Dataset dataset(all);
    EXPECT_EQ(dataset.names(), data);
    EXPECT_EQ(dataset.find().layout, layout) << data[0];
    EXPECT_EQ(dataset.find().root, dataset.root);
  }
  EXPECT_EQ(layout_named("webdataset"), Layout::WebDataset);
  EXPECT_EQ(layout_named("json"), Layout::Json);
  EXPECT_EQ(layout_named("owner/json"), std::nullopt);
}

TEST(DatasetFiles, ImagesKeepTheirCaptionsAndTheMetadataAboveThem) {
  const Dataset dataset({"metadata.csv", "test/a.png", "test/a.txt", "test/metadata.csv", "train/cats/a.png",
                         "train/cats/a.txt", "train/metadata.jsonl"});
  const Names train{"metadata.csv", "train/cats/a.png", "train/cats/a.txt", "train/metadata.jsonl"};
  EXPECT_EQ(dataset.names(), train);
  EXPECT_EQ(dataset.names({.patterns = {"train/**/*.png"}}), train);
  EXPECT_EQ(dataset.names({.patterns = {"train/**"}, .layout = Layout::Images}), train);
}

TEST(DatasetFiles, TheReadmeChoosesFiles) {
  const Dataset dataset(
      {"a/1.csv", "a/2.csv", "b/x.csv", "b/y.csv", "c/train.csv", "c/test.csv"},
      "\xEF\xBB\xBF---\r\nconfigs:\r\n"
      "- config_name: plain\r\n  data_files: a/*\r\n"
      "- config_name: listed\r\n  default: true\r\n  data_dir: b\r\n  data_files:\r\n"
      "  - split: train\r\n    path: [y.csv, ./x.csv]\r\n  - split: extra\r\n    path: x.*\r\n"
      "- config_name: 2024\r\n  data_dir: c\r\n"
      "- config_name: gone\r\n  data_files: [d/*]\r\n---\r\ncaf\xE9: [\r\n---\r\n");
  EXPECT_EQ(dataset.names(), (Names{"b/y.csv", "b/x.csv"}));
  EXPECT_EQ(dataset.names({.split = "extra"}), Names{"b/x.csv"});
  EXPECT_EQ(dataset.names({.config = "plain"}), (Names{"a/1.csv", "a/2.csv"}));
  EXPECT_EQ(dataset.names({.config = "2024", .split = "test"}), Names{"c/test.csv"});
  EXPECT_EQ(dataset.names({.subfolder = "c"}), Names{"c/train.csv"});
  EXPECT_TRUE(refuses([&] { dataset.find({.config = "other"}); }, {"\"other\"", "\"plain\", \"listed\""}));
  EXPECT_TRUE(refuses([&] { dataset.find({.config = "gone"}); }, {"d/*", "README.md"}));

  EXPECT_TRUE(
      refuses([] { Dataset({"a.csv"}, "---\nconfigs:\n- config_name: a\n- config_name: b\n---\n").find(); },
              {"no default config", "\"a\", \"b\""}));
  EXPECT_TRUE(refuses([] { Dataset({"a.csv"}, "---\nconfigs: [\n---\n").find(); }, {"README.md", "line"}));
  EXPECT_TRUE(refuses([] { Dataset({"a.csv"}).find({.config = "b"}); }, {"no config \"b\""}));
  EXPECT_EQ(Dataset({"a.csv"}, "---\nlicense: mit\nconfigs: [old]\n---\n").names(), Names{"a.csv"});
}

TEST(DatasetFiles, SavedFoldersListTheirFiles) {
  const std::string saved = fixture("tables/saved");
  const DatasetFiles train = find_dataset_files(Storage(), {.name = saved});
  EXPECT_EQ(train.layout, Layout::Arrow);
  EXPECT_EQ(train.files, Storage().glob(saved + "/train/*.arrow"));
  EXPECT_EQ(find_dataset_files(Storage(), {.name = saved, .split = "test"}).files.size(), 1);

  const Dataset dataset({"data.arrow", "cache-12ab.arrow"});
  write_file(dataset.root + "/state.json",
             R"({"_data_files": [{"filename": "data.arrow"}], "_split": null})");
  EXPECT_EQ(dataset.names(), Names{"data.arrow"});
  std::filesystem::remove(dataset.root + "/data.arrow");
  EXPECT_TRUE(refuses([&] { dataset.find(); }, {"data.arrow", "state.json"}));
}

TEST(DatasetFiles, RecordsMayHaveAnyName) {
  const Dataset dataset({"part-10", "part-9", "test.bin", "x.tfrec", "_SUCCESS", "info.json", "notes.txt",
                         "README.md", "eval/0.tfrec"});
  EXPECT_EQ(dataset.names({.layout = Layout::TfRecord}), (Names{"part-9", "part-10", "test.bin", "x.tfrec"}));
  EXPECT_EQ(Dataset({"train/0", "test/0"}).names({.layout = Layout::ArrayRecord}), Names{"train/0"});
}

TEST(DatasetFiles, PatternsAndSingleFilesAreTakenAsGiven) {
  const Dataset dataset({"a/10.csv", "a/9.csv", "a/out/1.csv", "test.csv", "rows.dat"});
  const Names excluded{dataset.root + "/a/../a/out/"};
  EXPECT_EQ(dataset.names({.patterns = {"test.csv", dataset.root + "/a/*.csv", "a/9.csv"}}),
            (Names{"test.csv", "a/9.csv", "a/10.csv"}));
  EXPECT_EQ(dataset.names({.name = "test.csv"}), Names{"test.csv"});
  EXPECT_EQ(dataset.names({.name = "a/9*"}), Names{"a/9.csv"});
  EXPECT_EQ(dataset.names({.name = "rows.dat", .layout = Layout::Json}), Names{"rows.dat"});
  EXPECT_EQ(dataset.names({.subfolder = "a", .excluded = excluded}), (Names{"a/9.csv", "a/10.csv"}));
  EXPECT_EQ(dataset.names({.patterns = {"a/**"}, .excluded = excluded}), (Names{"a/9.csv", "a/10.csv"}));
  EXPECT_EQ(dataset.names({.patterns = {"a/out/*"}, .excluded = excluded}), Names{"a/out/1.csv"});
  EXPECT_TRUE(refuses([&] { dataset.find({.patterns = {"test.csv", "b/*"}}); }, {"b/*", dataset.root}));
}

TEST(DatasetFiles, WhatCannotBeReadIsRefusedWithTheCause) {
  EXPECT_TRUE(refuses([] { Dataset({"load.py", "README.md"}).find(); }, {"load.py", "never run"}));
  EXPECT_TRUE(refuses([] { Dataset({"images.zip", "metadata.csv"}).find(); }, {"images.zip", "unpack"}));
  EXPECT_TRUE(refuses([] { Dataset({"a.zip"}).find({.name = "a.zip", .layout = Layout::Csv}); },
                      {"a.zip", "unpack"}));
  EXPECT_TRUE(refuses([] { Dataset({"a.doc"}).find(); }, {"a.doc"}));
  EXPECT_TRUE(refuses([] { Dataset(Names()).find(); }, {"no files"}));
  EXPECT_TRUE(refuses([] { Dataset(Names()).find({.name = "gone"}); }, {"no folder or file", "gone"}));
}

}  // namespace
}  // namespace brume::testing
