#include <arrow/util/compression.h>
#include <gmock/gmock.h>

#include "base/random.h"
#include "formats/records/table_checks.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

auto problem(const std::string& place, const std::string& cause) {
  return AllOf(StartsWith("!" + place + ":"), HasSubstr(cause));
}

std::string as_utf16(std::u16string_view text, bool big_endian = false) {
  std::string bytes;
  for (const char16_t unit : u"\uFEFF"s.append(text))
    for (const int shift : {big_endian ? 8 : 0, big_endian ? 0 : 8})
      bytes += static_cast<char>(unit >> shift);
  return bytes;
}

std::string gzipped(std::string_view text) {
  const auto codec = arrow::util::Codec::Create(arrow::Compression::GZIP).ValueOrDie();
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  std::string packed(codec->MaxCompressedLen(std::ssize(text), bytes), '\0');
  packed.resize(codec
                    ->Compress(std::ssize(text), bytes, std::ssize(packed),
                               reinterpret_cast<std::uint8_t*>(packed.data()))
                    .ValueOrDie());
  return packed;
}

// Rows of all kinds, good and bad, between random line ends.
std::string untidy(std::string text, std::initializer_list<std::string_view> rows, Index count) {
  Random random(count, "rows");
  for (Index number = 0; number < count; ++number) {
    std::string row(rows.begin()[number == 0 ? 0 : random.below(std::ssize(rows))]);
    for (std::size_t at = row.find('#'); at != std::string::npos; at = row.find('#'))
      row.replace(at, 1, std::to_string(number));
    text += row + std::array{"\n", "\r\n", "\r"}[random.below(3)];
  }
  return text;
}

std::vector<std::pair<Opener, std::string>> untidy_tables(Index count) {
  const std::array objects{R"({"image": "#.png", "text": "# \"{[,"})",
                           R"({"image": {"path": "#"}, "text": ["#", "b"]})"};
  std::string array = "[";
  for (Index number = 0; number < count; ++number)
    array += std::format(R"({{"image": "{0}", "text": "{0} \"}}],\\"}}{1})", number,
                         number + 1 < count ? "," : "]");
  return {{open_csv, untidy("Title\nimage,text\n",
                            {"#.png,#", "#.jpg,#", "#.gif,\"#\"", "#.png,\"#\n\n\"\"two\"\", lines\"",
                             "#.png,\"# open", "#.png,#\" nail", "#,#,3", "", ","},
                            count)},
          {open_csv, untidy("text;image\n", {"#;#.png", "\"#\nmore\";#.png", "\"#\na;b\nc\";#.png"}, count)},
          {open_csv, untidy("image,text\n", {"#,#", "#,\"#\nx,y\n\""}, count)},
          {open_json, untidy("", {objects[0], objects[1], "", "{oops #"}, count)},
          {open_json, array},
          {open_text, untidy("", {"#.png\t#", "#.png\t\"#\"", ""}, count)}};
}

class TextTables : public ::testing::Test {
 protected:
  Texts read(Opener open, std::string_view text, const Columns& columns = {}) const {
    return rows_of(open, {scratch_.holding(text)}, columns);
  }

  Texts read_metadata(Opener open, const std::string& name, std::string_view text) const {
    write_file(folder_ / name, text);
    return rows_of(open, {Storage().find(folder_ / name).value()});
  }

  ScratchFile scratch_;
  TempFolder folder_;
};

TEST_F(TextTables, ARowGivesItsVideoOrElseItsImage) {
  const Columns clips{.takes_videos = true};
  for (
      const auto& [open, both, videos] : std::initializer_list<std::tuple<Opener, const char*, const char*>>{
          {open_csv, "image,Video,text\na.png,a.mp4,one\nb.png,,two\n", "video,text\na.mp4,one\n"},
          {open_json,
           R"([{"image": "a.png", "video": {"path": "a.mp4"}, "text": "one"}, {"image": "b.png", "text": "two"}])",
           R"({"video": "a.mp4", "text": "one"})"}}) {
    EXPECT_THAT(read(open, both, clips), ElementsAre("@a.mp4|one", "@b.png|two"));
    EXPECT_THAT(read(open, both), ElementsAre("@a.png|one", "@b.png|two"));
    EXPECT_THAT(read(open, videos, clips), ElementsAre("@a.mp4|one"));
    EXPECT_TRUE(refuses([&] { read(open, videos); }, {"column of videos", "still pictures"}));
    EXPECT_TRUE(refuses([&] { read(open, both, {.video = "clip", .takes_videos = true}); },
                        {"\"clip\"", "video_column"}));
  }
}

TEST_F(TextTables, ReadWhatDatasetsWrites) {
  Texts expected;
  for (int row = 0; row < 6; ++row) expected.push_back(std::format("@{0}.png|caption {0},\n\"é\"", row));
  EXPECT_EQ(rows_of(open_csv, {table_fixture("datasets.csv")}), expected);
  EXPECT_EQ(rows_of(open_json, {table_fixture("datasets.json")}), expected);
  EXPECT_EQ(rows_of(open_json, {table_fixture("datasets.jsonl")}), expected);
}

TEST_F(TextTables, ReadTheSameHoweverTheyWereSaved) {
  const std::string lines =
      "{\"image\": \"a.png\", \"text\": \"a cat, asleep\"}\n{\"image\": \"b.png\", \"text\": \"上é\"}";
  for (const auto& [open, text] : std::initializer_list<std::pair<Opener, std::string>>{
           {open_csv, "file_name,text\na.png,\"a cat, asleep\"\nb.png,上é"},
           {open_csv, "\xEF\xBB\xBFImage\r\n\r\nText;File Name\r\na cat, asleep;a.png\r\n;\r\n上é;b.png\r\n"},
           {open_csv, "image\ttext\ra.png\ta cat, asleep\rb.png\t上é\r"},
           {open_csv, "sep=:\nimage:text\na.png:a cat, asleep\nb.png:上é\n"},
           {open_csv, "image | text | |\na.png | a cat, asleep\nimage | text | |\nb.png | 上é |||||\n"},
           {open_csv, std::string(30, '\n') + ",,\n,image,text\n,a.png,\"a cat, asleep\"\n,b.png,上é\n"},
           {open_csv, as_utf16(u"image\ttext\r\na.png\t\"a cat, asleep\"\r\nb.png\t上é\r\n")},
           {open_csv, gzipped(as_utf16(u"image;text\na.png;a cat, asleep\nb.png;上é", true))},
           {open_json, lines},
           {open_json, gzipped(lines)},
           {open_json,
            "\xEF\xBB\xBF\r\n{\"File_Name\": \"a.png\", \"TEXT\": [\"a cat, asleep\"]},\r\n \r\n"
            "{\"image\": {\"bytes\": null, \"path\": \"b.png\"}, \"text\": \"上é\", \"score\": NaN}\r\n"},
           {open_json, as_utf16(u" [{\"image\":\"a.png\",\"text\":\"a cat, "
                                u"asleep\"},{\"image\":\"b.png\",\"text\":\"上é\"},]")},
           {open_json,
            "{\n \"image\": \"a.png\",\n \"text\": \"a cat, asleep\"\n}\n{\n \"image\": \"b.png\", \"text\": "
            "\"上é\"\n}\n"},
           {open_text, "a.png\ta cat, asleep\r\n\r\nb.png\t上é"},
           {open_text, as_utf16(u"a.png\t\"a cat, asleep\"\t\r\n\"b.png\"\t上é\r\n")}})
    EXPECT_THAT(read(open, text), ElementsAre("@a.png|a cat, asleep", "@b.png|上é")) << text;
}

TEST_F(TextTables, NoCaptionDiffersFromAnEmptyOne) {
  EXPECT_THAT(read(open_json, R"([{"image": "a"}, {"image": "b", "text": null}, {"image": "c", "text": ""},
                                  {"image": "d", "text": []}, {"image": "e", "text": [1, null, "x"], "mask": "m"}])",
                   {.mask = "mask"}),
              ElementsAre("@a", "@b", "@c|", "@d", "@e/@m|1|x"));
  EXPECT_THAT(read(open_text, "a\nb\t\nc\t\"Stop\" and \"Go\""),
              ElementsAre("@a", "@b|", "@c|\"Stop\" and \"Go\""));
}

TEST_F(TextTables, BadRowsAreNamedAndPassed) {
  EXPECT_THAT(read(open_csv,
                   "Title\nimage,text\na.png,\"two\nlines\"\n\nb.png,one, "
                   "two\nc.png,\"open\nd.png,fine\ne.png,\"open\n"
                   "f.png,a 5\" nail\ng.png,caf\xE9\n,lonely\nh.png,\"open"),
              ElementsAre("@a.png|two\nlines", problem("row 5", "double quotes"),
                          problem("row 6", "does not close"), "@d.png|fine",
                          problem("row 8", "does not close"), "@f.png|a 5\" nail", problem("row 10", "UTF-8"),
                          problem("row 11", "no image"), problem("row 12", "does not close")));
  EXPECT_THAT(
      read(open_json, "{oops\n\n[1]\n{\"image\": \"a\", \"text\": {}}\n{\"text\": \"x\"}\n{\"image\": " +
                          std::string(100, '[') + "\n{\"image\": \"b\", \"text\": \"fine\"}"),
      ElementsAre(problem("row 1", "not valid JSON"), problem("row 3", "not a JSON object"),
                  problem("row 4", "must be text"), problem("row 5", "no image"), problem("row 6", "nested"),
                  "@b|fine"));
  EXPECT_THAT(read(open_json,
                   R"([{"image": "a", "text": "x", 7, {"image": "b", "text": "y"}, 7, {"image": "c", "te)"),
              ElementsAre(problem("item 1", "not valid JSON"), "@b|y", problem("item 3", "not a JSON object"),
                          problem("file", "cut short")));
  EXPECT_THAT(read(open_text, "a\tx\ty\nb\tz"), ElementsAre(problem("row 1", "more than a path"), "@b|z"));
}

TEST_F(TextTables, AnEndlessRowIsRefused) {
  EXPECT_THAT(read(open_text, std::string((64 << 20) + 1, 'a') + "\nb"),
              ElementsAre(problem("row 1", "64 MiB"), "@b"));
}

TEST_F(TextTables, ACutArchiveGivesOnlyWholeRows) {
  const std::string packed = gzipped(untidy("", {"#.png\t# and the end"}, 500));
  Texts rows = read(open_text, packed.substr(0, packed.size() / 2));
  EXPECT_THAT(rows.back(), problem("file", "cut short"));
  rows.pop_back();
  EXPECT_THAT(rows, AllOf(::testing::Not(IsEmpty()), ::testing::Each(::testing::EndsWith("the end"))));
}

TEST_F(TextTables, AFileOfAnotherKindGivesOneProblem) {
  for (const Opener open : {open_csv, open_json, open_text}) {
    EXPECT_THAT(read(open, "version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 3\n"),
                ElementsAre(problem("file", "git lfs pull")));
    EXPECT_THAT(read(open, read_file(table_fixture("datasets.parquet").address)),
                ElementsAre(problem("file", "UTF-8")));
    EXPECT_THAT(read(open, as_utf16(u"image\ttext\na\tb\n").substr(2)),
                ElementsAre(problem("file", "UTF-8")));
    EXPECT_THAT(read(open, ""), IsEmpty());
    EXPECT_THAT(read(open, "\n \n"), IsEmpty());
  }
  EXPECT_THAT(read(open_json, "image,text\na,b\n"), ElementsAre(problem("file", "not valid JSON")));
  EXPECT_THAT(read(open_json, "[ ]"), IsEmpty());
}

TEST_F(TextTables, AMissingColumnIsRefusedWithThoseThatArePresent) {
  for (const auto& [open, text] :
       {std::pair<Opener, std::string>(open_csv, "Title\nimage;prompt\na;b"),
        std::pair<Opener, std::string>(open_json, R"({"image": "a", "prompt": "b"})")}) {
    EXPECT_THROW(read(open, text), ColumnError);
    EXPECT_TRUE(refuses([&] { read(open, text); }, {"\"text\"", "\"prompt\"", "caption_column"}));
    EXPECT_TRUE(
        refuses([&] { read(open, text, {.image = "photo"}); }, {"\"photo\"", "\"prompt\"", "image_column"}));
    EXPECT_TRUE(
        refuses([&] { read(open, text, {.caption = "prompt", .mask = "m"}); }, {"\"m\"", "mask_column"}));
    EXPECT_THAT(read(open, text, {.mask = "mask", .needs_caption = false}), ElementsAre("@a"));
  }
  EXPECT_TRUE(refuses([&] { read(open_text, "a", {.mask = "m"}); }, {"mask_column"}));
}

TEST_F(TextTables, MetadataFilesFollowImageFolders) {
  const std::string both = "image,file_name,text,mask_file_name\n17,a.png,x,m.png\n";
  EXPECT_THAT(read_metadata(open_csv, "Metadata.CSV", both), ElementsAre("@a.png|x"));
  EXPECT_THAT(read(open_csv, both, {.mask = "mask"}), ElementsAre("@17/@m.png|x"));
  EXPECT_THAT(read_metadata(open_csv, "metadata.csv", "file_name\na.png\n"), ElementsAre("@a.png"));
  EXPECT_THAT(read_metadata(open_json, "metadata.jsonl", R"({"file_name": "a.png"})"), ElementsAre("@a.png"));
}

TEST_F(TextTables, PartsTileAndMarksResume) {
  for (const auto& [open, text] : untidy_tables(40)) {
    SCOPED_TRACE(text);
    for (const std::string& saved :
         {text, gzipped(text), as_utf16(std::u16string(text.begin(), text.end()))}) {
      const FileInfo file = scratch_.holding(saved);
      StreamFormat{open}.expect_parts_to_tile(file, 20);
      StreamFormat{open}.expect_marks_to_resume({file});
      StreamFormat{open}.expect_marks_to_resume({file, file.size / 3, file.size * 2 / 3});
    }
  }
}

TEST_F(TextTables, PartsAreInProportion) {
  for (const auto& [open, text] : untidy_tables(2000)) {
    const FileInfo file = scratch_.holding(text);
    const auto all = static_cast<double>(rows_of(open, {file}).size());
    EXPECT_NEAR(rows_of(open, {file, file.size / 2, file.size * 3 / 4}).size() / all, 0.25, 0.04);
  }
}

TEST_F(TextTables, LittleIsFetchedInVain) {
  const std::string caption(2000, 'x');
  const std::string object = R"({"image": "#.png", "text": ")" + caption + "\"}";
  for (const auto& [open, text] :
       {std::pair<Opener, std::string>(open_csv, untidy("image,text\n", {"#.png," + caption}, 2000)),
        std::pair<Opener, std::string>(open_json, untidy("", {object}, 2000))}) {
    const FileInfo file = scratch_.holding(text);
    EXPECT_LT(bytes_fetched_by([&] { std::ignore = open(Storage(), {file}, {})->next(); }), file.size / 20);
    EXPECT_LT(
        bytes_fetched_by([&] { std::ignore = rows_of(open, {file, file.size / 2, file.size * 3 / 4}); }),
        file.size * 3 / 10);
    const auto reader = open(Storage(), {file}, {});
    for (int row = 0; row < 1999; ++row) std::ignore = reader->next();
    const auto resumed = open(Storage(), {file}, {});
    resumed->seek(reader->mark());
    EXPECT_LT(bytes_fetched_by([&] { EXPECT_THAT(rows_of(*resumed), ElementsAre(StartsWith("@1999.png"))); }),
              10'000);
    expect_outage_to_pass_through(open, file, 100);
  }
}

TEST_F(TextTables, DamageIsSurvived) {
  for (const auto& [open, text] : untidy_tables(12)) expect_damage_to_be_survived(open, text, 150);
}

}  // namespace
}  // namespace brume::testing
