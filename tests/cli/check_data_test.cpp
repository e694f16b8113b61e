#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/random.h"
#include "cli/program.h"
#include "formats/image.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

class CheckingData : public CommandLine {
 protected:
  // "warning: ..." or "error: ..." for each problem with the data. The exit status must agree with them.
  std::vector<std::string> problems(const std::string& options) {
    const auto [status, output] = shell("$brume check tiny.yml --json " + options + " >report.json");
    report_ = parse_json(read_file(folder_ / "report.json"), output);
    std::vector<std::string> found;
    bool stops = false;
    for (const Json& problem : report_.at("problems")) {
      const std::string level = problem.at("level");
      stops = stops || level == "error";
      if (problem.at("area") == "data" || level == "error")
        found.push_back(level + ": " + problem.at("message").get<std::string>());
    }
    EXPECT_EQ(status, stops ? 2 : 0) << output;
    return found;
  }

  // Different pictures with captions in the folder `name`, which NAME.csv lists too.
  void add_pictures(const std::string& name, Index count, ImageSize size = {32, 32}) {
    std::string table = "image,text\n";
    for (Index i = 0; i < count; ++i) {
      write_image(folder_ / std::format("{}/{}.png", name, i),
                  Random(0, name, i).uniform({size.height, size.width, 3}, -1, 1));
      write_file(folder_ / std::format("{}/{}.txt", name, i), std::format("number {}", i));
      table += std::format("{0}/{1}.png,number {1}\n", name, i);
    }
    write_file(folder_ / (name + ".csv"), table);
  }

  void run(const std::string& command) {
    const auto [status, output] = shell(command);
    ASSERT_EQ(status, 0) << output;
  }

  Json report_;
};

auto says(std::string_view start, const auto&... phrases) {
  return AllOf(::testing::StartsWith(start), HasSubstr(phrases)...);
}

TEST_F(CheckingData, HealthyDataIsCountedAndLeavesNothingBehind) {
  add_pictures("set", 12);
  run("mkdir kohya && cp -r set kohya/5_cat");
  for (const auto* options :
       {"", "train_data_dir=set.csv", "train_data_dir=set.csv dataset_type=tf", "train_data_dir=kohya",
        "train_data_dir=kohya dataset_type=hf", "dataset_type=synthetic", "dataset_type=shapes"})
    EXPECT_THAT(problems(options), IsEmpty()) << options;
  EXPECT_THAT(problems("train_data_dir=set.csv"), IsEmpty());
  EXPECT_EQ(report_.at("data").at("samples"), 12);
  EXPECT_FALSE(std::filesystem::exists(folder_ / "runs"));
}

TEST_F(CheckingData, TheCacheIsForeseenUntilItIsThere) {
  const auto foreseen = [&](const std::string& options) {
    EXPECT_THAT(problems(options), IsEmpty());
    const Json& needs = report_.at("disk");
    const auto cache = std::ranges::find(needs, "the cache of encodings", [](const Json& need) {
      return need.at("purpose").get<std::string>();
    });
    return cache == needs.end() ? 0 : cache->at("bytes").get<double>();
  };
  const std::string options = "max_train_steps=60 random_flip=true";
  const double before = foreseen(options);
  EXPECT_LT(foreseen("max_train_steps=1 random_flip=true"), before / 2);
  succeed("train tiny.yml " + options);
  const double taken = std::stod(shell("cat runs/.cache/*-*/*/* | wc -c").output);
  EXPECT_NEAR(before / taken, 1, 0.15);  // entries this small are a tenth wrapping
  EXPECT_EQ(foreseen(options + " run_name=next"), 0);
}

TEST_F(CheckingData, AFolderHasAllItsBadSamplesNamed) {
  run("echo junk >photos/0.png && rm photos/1.txt");
  add_pictures("photos/more", 2);
  run("rm photos/more.csv");
  EXPECT_TRUE(
      is_refused("check tiny.yml", {"photos/0.png", "1.png has no caption", "skip_bad_samples=true"}));
  EXPECT_THAT(problems("skip_bad_samples=true"), ElementsAre(says("warning", "2 in all", "photos/0.png")));
}

TEST_F(CheckingData, BadSamplesHideNoOtherProblem) {
  run("cp photos/0.png photos/copy.png && touch photos/copy.txt && rm photos/1.txt");
  EXPECT_THAT(problems(""), UnorderedElementsAre(says("error", "1.png has no caption"),
                                                 says("warning", "captions are empty"),
                                                 says("warning", "exact duplicates")));
  EXPECT_EQ(report_.at("data").at("samples"), 4);
}

TEST_F(CheckingData, AStreamsBadShareIsJudgedAsTrainingWould) {
  add_pictures("set", 20);
  run("truncate -s 200 set/3.png");
  EXPECT_THAT(problems("train_data_dir=set.csv"),
              ElementsAre(says("warning", "1 of the 20 records", "set.csv", "will be skipped")));
  run("rm set/1?.png");
  EXPECT_THAT(problems("train_data_dir=set.csv"),
              ElementsAre(says("error", "11 of the 20 records", "and 6 more", "max_bad_share=0.85")));
  EXPECT_THAT(brume("train tiny.yml train_data_dir=set.csv max_train_steps=20").output,
              HasSubstr("more than max_bad_share"));
  succeed("check tiny.yml train_data_dir=set.csv max_bad_share=0.85");
  succeed("train tiny.yml train_data_dir=set.csv max_bad_share=0.85 run_name=lenient");
  EXPECT_TRUE(is_refused("check tiny.yml train_data_dir=set.csv caption_column=words", {"words"}));
}

TEST_F(CheckingData, ALongStreamIsSampledFromAllOver) {
  add_pictures("set", 1);
  run("for f in a b c; do (echo image,text; yes set/0.png,one | head -1000) >$f.csv; done; "
      "sed -i s/0.png/absent.png/ c.csv");
  EXPECT_THAT(problems("train_data_dir= 'hf_train_files=?.csv'"),
              ::testing::Contains(says("error", "of the 256 records examined", "c.csv")));
  EXPECT_EQ(report_.at("data").at("samples"), 0);
  EXPECT_THAT(problems("train_data_dir= 'hf_train_files=?.csv' max_train_samples=1"), IsEmpty());
}

TEST_F(CheckingData, EncodingsMustBeReadableAndSuitTheModel) {
  succeed("preprocess tiny.yml tfrecords_dir=records");
  EXPECT_THAT(problems("train_data_dir=records"), IsEmpty());
  EXPECT_THAT(problems("train_data_dir=records resolution=64"),
              ElementsAre(says("error", "None of the 3 records", "Set resolution=32")));
  run("for f in records/*.tfrec*; do yes | head -c 5000 >$f; done");
  EXPECT_TRUE(is_refused("check tiny.yml train_data_dir=records", {"does not start as a TFRecord file"}));
}

TEST_F(CheckingData, LongCaptionsComeWithALimitThatHoldsThem) {
  run("yes red | head -200 >photos/1.txt && yes blue | head -90 >photos/2.txt");
  for (const auto* model : {"sd1", "flux", "wan/t2v"}) {
    use_model(model);
    const std::vector<std::string> found = problems("max_caption_tokens=64");
    ASSERT_THAT(found, ElementsAre(says("warning", "too long", "2 in all", "photos/1.png"))) << model;
    std::string remedy = found[0].substr(found[0].rfind(' '));
    remedy.pop_back();
    EXPECT_THAT(problems(remedy), IsEmpty()) << model;
  }
}

TEST_F(CheckingData, DuplicatesAreFoundInFoldersStreamsAndRecords) {
  run("cp photos/0.png photos/copy.png && cp photos/0.txt photos/copy.txt");
  EXPECT_THAT(problems(""),
              ElementsAre(says("warning", "1 in all", "photos/copy.png", "photos/0.png", "the same")));
  run("echo other >photos/copy.txt");
  succeed("preprocess tiny.yml tfrecords_dir=records");
  for (const auto* options : {"", "dataset_type=hf", "train_data_dir=records"})
    EXPECT_THAT(problems(options), ElementsAre(says("warning", "exact duplicates", "differs for 1")))
        << options;
  EXPECT_THAT(succeed("train tiny.yml max_train_steps=1"), HasSubstr("exact duplicates"));
}

TEST_F(CheckingData, SamplesSharedWithTheEvaluationSetAreFound) {
  add_pictures("held", 4);
  const std::string evaluating = "eval_every=2 eval_data_dir=";
  EXPECT_THAT(problems(evaluating + "held"), IsEmpty());
  run("cp photos/1.png held/3.png");
  const auto is_leak = ElementsAre(says("warning", "evaluation set too", "1 in all", "split_eval=true"));
  EXPECT_THAT(problems(evaluating + "held"), ElementsAre(HasSubstr("photos/1.png, which is held/3.png")));
  EXPECT_THAT(problems(evaluating + "held.csv"), is_leak);
  EXPECT_THAT(problems(evaluating + "held num_eval_samples=3"), IsEmpty());
  succeed("preprocess tiny.yml tfrecords_dir=records");
  EXPECT_THAT(problems(evaluating + "held train_data_dir=records"), is_leak);
}

TEST_F(CheckingData, SmallAndBadlyCroppedPicturesComeWithTheirRemedies) {
  add_pictures("wide", 3, {32, 96});
  EXPECT_THAT(problems("train_data_dir=wide resolution=96"),
              UnorderedElementsAre(AllOf(says("warning", "enlarged", "96 x 32"), EndsWith("resolution=32.")),
                                   AllOf(says("warning", "lose 67%"), EndsWith("aspect_buckets=true."))));
  EXPECT_THAT(problems("train_data_dir=wide aspect_buckets=true"), IsEmpty());
}

TEST_F(CheckingData, OneIconOrPanoramaAmongGoodPicturesIsNamed) {
  add_pictures("mixed/good", 3);
  add_pictures("mixed/icon", 1, {8, 8});
  add_pictures("mixed/panorama", 1, {32, 320});
  EXPECT_THAT(problems("train_data_dir=mixed"),
              UnorderedElementsAre(says("warning", "enlarged", "1 in all", "icon/0.png, from 8 x 8"),
                                   says("warning", "cropping", "1 in all", "panorama/0.png")));
}

TEST_F(CheckingData, BucketsThatCannotFillABatchAreFound) {
  EXPECT_THAT(problems("aspect_buckets=true"), IsEmpty());
  EXPECT_THAT(problems("aspect_buckets=true per_device_batch_size=4"),
              ElementsAre(says("warning", "cannot fill a batch of 4", "aspect_buckets=false")));
  EXPECT_THAT(problems("per_device_batch_size=4"), IsEmpty());
}

TEST_F(CheckingData, FewerFilesThanHostsMatterOnlyIfTheyAreCompressed) {
  add_pictures("set", 6);
  run("tar --sort=name -cf set.tar set && gzip -k set.tar");
  const auto about_hosts = [&](const std::string& options) {
    std::vector<std::string> found = problems(options);
    std::erase_if(found, [](const std::string& problem) { return !problem.contains("than hosts"); });
    return found;
  };
  EXPECT_THAT(about_hosts("train_data_dir=set.tar data_host_count=4"), IsEmpty());
  EXPECT_THAT(about_hosts("train_data_dir=set.tar.gz data_host_count=4"),
              ElementsAre(says("warning", "fewer files than hosts (1 for 4)", "gunzip")));
  EXPECT_THAT(about_hosts("train_data_dir=set.tar data_host_count=8"),
              ElementsAre(says("warning", "fewer records than hosts (6 for 8)")));
}

TEST_F(CheckingData, ADamagedSampleOfAStreamedEvaluationSetIsSkipped) {
  add_pictures("held", 4);
  run("truncate -s 200 held/1.png");  // which leaves its header whole
  const std::string options = "tiny.yml eval_every=4 eval_data_dir=held.csv timesteps_list=500";
  EXPECT_THAT(succeed("train " + options),
              AllOf(HasSubstr("Skipping a bad sample"), HasSubstr("Evaluating 3 samples")));
  EXPECT_THAT(succeed("check " + options), AllOf(HasSubstr("1 of the 4 records"), Not(HasSubstr("None of"))));
}

}  // namespace
}  // namespace brume::testing
