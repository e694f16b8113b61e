#include <arrow/builder.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <arrow/table.h>
#include <gmock/gmock.h>
#include <parquet/arrow/writer.h>

#include "formats/records/table_checks.h"
#include "support/expect.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr auto kTypeFixtures =
    std::to_array<std::pair<Opener, const char*>>({{open_parquet, "types.parquet"},
                                                   {open_parquet, "types_v2.parquet"},
                                                   {open_arrow, "types_file.arrow"},
                                                   {open_arrow, "types_stream.arrow"}});

std::string image_of(Index row, Index size) {
  return std::format("<image {}>", row) + random_bytes(size, row);
}

// With a column as large as the images that nobody asks for.
std::shared_ptr<arrow::Table> make_table(Index rows, Index image_size) {
  arrow::BinaryBuilder images;
  arrow::BinaryBuilder others;
  arrow::StringBuilder captions;
  for (Index row = 0; row < rows; ++row) {
    EXPECT_TRUE(images.Append(image_of(row, image_size)).ok() &&
                others.Append(random_bytes(image_size, rows + row)).ok() &&
                captions.Append(std::to_string(row)).ok());
  }
  return arrow::Table::Make(
      arrow::schema({{"image", arrow::binary()}, {"other", arrow::binary()}, {"text", arrow::utf8()}}),
      {*images.Finish(), *others.Finish(), *captions.Finish()});
}

// The images of the first page go into a dictionary, as writers have it by default.
std::string as_parquet(const arrow::Table& table, Index group_rows, Index page_rows) {
  const auto sink = *arrow::io::BufferOutputStream::Create();
  parquet::WriterProperties::Builder properties;
  properties.write_batch_size(page_rows)->data_pagesize(500)->dictionary_pagesize_limit(500);
  properties.enable_page_checksum()->disable_statistics()->compression(arrow::Compression::SNAPPY);
  EXPECT_TRUE(
      parquet::arrow::WriteTable(table, arrow::default_memory_pool(), sink, group_rows, properties.build())
          .ok());
  return (*sink->Finish())->ToString();
}

std::string as_arrow(const arrow::Table& table, Index batch_rows) {
  const auto sink = *arrow::io::BufferOutputStream::Create();
  const auto writer = *arrow::ipc::MakeStreamWriter(sink, table.schema());
  EXPECT_TRUE(writer->WriteTable(table, batch_rows).ok() && writer->Close().ok());
  return (*sink->Finish())->ToString();
}

// Each record as its caption, or its problem.
Texts captions_of(Opener open, const FileInfo& file) {
  Texts rows = rows_of(open, {file});
  for (std::string& row : rows)
    if (!row.starts_with('!')) row.erase(0, row.rfind('|') + 1);
  return rows;
}

TEST(ColumnTables, ReadWhatDatasetsWrites) {
  Texts expected;
  for (int row = 0; row < 6; ++row) expected.push_back(std::format("image {0}|caption {0},\n\"é\"", row));
  const FileInfo file = table_fixture("datasets.parquet");
  EXPECT_EQ(rows_of(open_parquet, {file}, {.mask = "mask"}), expected);
  EXPECT_EQ(open_parquet(Storage(), {file}, {})->count(), 6);
  EXPECT_EQ(open_parquet(Storage(), {file}, {})->next()->where, file.address + ", row 1");

  Texts saved = rows_of(open_arrow, {table_fixture("saved/train/data-00000-of-00002.arrow")});
  saved.append_range(rows_of(open_arrow, {table_fixture("saved/train/data-00001-of-00002.arrow")}));
  EXPECT_EQ(saved, expected);
}

TEST(ColumnTables, EveryTypeOfColumnServes) {
  const std::string long_text = "a text too long to fit in a view";
  for (const auto& [open, name] : kTypeFixtures) {
    SCOPED_TRACE(name);
    const auto read = [&](const Columns& columns) { return rows_of(open, {table_fixture(name)}, columns); };
    for (const char* column : {"text", "large_string", "string_view", "dictionary"}) {
      EXPECT_THAT(read({.caption = column}), ElementsAre("0|one", "1", "2|", "3|" + long_text)) << column;
      EXPECT_THAT(read({.caption = "null", .mask = column}),
                  ElementsAre("0/@one", "1", "2", "3/@" + long_text))
          << column;
    }
    for (const char* column : {"binary", "large_binary", "binary_view"})
      EXPECT_THAT(read({.caption = "null", .mask = column}), ElementsAre("0/one", "1", "2", "3/" + long_text))
          << column;
    for (const char* column : {"list", "large_list"})
      EXPECT_THAT(read({.caption = column}), ElementsAre("0|a|b", "1", "2", "3|c")) << column;
    EXPECT_THAT(
        read({.image = "struct", .caption = "image"}),
        ElementsAre("one|0", "!row 2: It has no image.", "!row 3: It has no image.", "@" + long_text + "|3"));
    EXPECT_THAT(read({.caption = "null", .video = "struct", .takes_videos = true}),
                ElementsAre("one", "1", "2", "@" + long_text));
    for (const char* image : {"struct", "absent"})
      EXPECT_THAT(read({.image = image, .caption = "null", .video = "struct", .takes_videos = true}),
                  ElementsAre("one", HasSubstr("no video"), HasSubstr("no video"), "@" + long_text));
    EXPECT_THAT(read({.caption = "integer"}), ElementsAre("0|7", "1", "2|0", "3|4294967295"));
    EXPECT_THAT(read({.caption = "real"}), ElementsAre("0|0.5", "1", "2|-2.25", "3|1.5"));
    EXPECT_THAT(read({.caption = "image", .mask = "image"}), ElementsAre("0/0|0", "1/1|1", "2/2|2", "3/3|3"));
    EXPECT_THAT(read({.caption = "latin"}), ElementsAre("0|a", HasSubstr("UTF-8"), "2|c", "3|d"));

    EXPECT_THROW(read({.caption = "prompt"}), ColumnError);
    EXPECT_TRUE(
        refuses([&] { read({.caption = "prompt"}); }, {"\"prompt\"", "\"large_list\"", "caption_column"}));
    EXPECT_TRUE(refuses([&] { read({.caption = "date"}); }, {"date32", "caption_column"}));
    EXPECT_TRUE(refuses([&] { read({.image = "integer"}); }, {"uint32", "image_column"}));
    EXPECT_TRUE(refuses([&] { read({.mask = "list"}); }, {"list", "mask_column"}));
  }
}

TEST(ColumnTables, ArrowFilesStartInSeveralWays) {
  const FileInfo file = table_fixture("types_file.arrow");
  const std::string bytes = read_file(file.address);
  const std::string as_polars = std::string(bytes).erase(8, 8);
  const std::string as_arrow_rs = std::string(bytes).insert(8, 56, '\0');
  const Columns columns{.caption = "dictionary"};
  for (const std::string& other : {as_polars, as_arrow_rs})
    EXPECT_EQ(rows_of(open_arrow, {ScratchFile().holding(other)}, columns),
              rows_of(open_arrow, {file}, columns));
}

TEST(ColumnTables, PartsTileAndMarksResume) {
  const ScratchFile scratch;
  const auto table = make_table(50, 100);
  for (const auto& [open, bytes] :
       std::initializer_list<std::pair<Opener, std::string>>{{open_parquet, as_parquet(*table, 50, 7)},
                                                             {open_parquet, as_parquet(*table, 12, 5)},
                                                             {open_arrow, as_arrow(*table, 50)},
                                                             {open_arrow, as_arrow(*table, 7)}}) {
    const FileInfo file = scratch.holding(bytes);
    StreamFormat{open}.expect_parts_to_tile(file, 20);
    StreamFormat{open}.expect_marks_to_resume({file});
    StreamFormat{open}.expect_marks_to_resume({file, file.size / 3, file.size * 2 / 3});
    EXPECT_NEAR(rows_of(open, {file, file.size / 2}).size(), 25, 2);
  }
}

TEST(ColumnTables, LittleIsFetchedInVain) {
  constexpr Index kRows = 1000;
  const ScratchFile scratch;
  const auto table = make_table(kRows, 10'000);
  for (const auto& [open, bytes] :
       std::initializer_list<std::pair<Opener, std::string>>{{open_parquet, as_parquet(*table, kRows, 25)},
                                                             {open_parquet, as_parquet(*table, 100, 25)},
                                                             {open_arrow, as_arrow(*table, 25)}}) {
    const FileInfo file = scratch.holding(bytes);
    const Index images = file.size / 2;
    std::vector<Mark> marks;
    EXPECT_LT(bytes_fetched_by([&] {
                const auto reader = open(Storage(), {file}, {});
                while (const auto record = reader->next()) marks.push_back(record->mark);
              }),
              images * 12 / 10);
    const auto fetched_for = [&](Index first, Index step) {
      return bytes_fetched_by([&] {
        const auto reader = open(Storage(), {file}, {});
        for (Index row = first; row < kRows; row += step) {
          reader->seek(marks.at(row));
          EXPECT_EQ(reader->next().value().image.bytes, image_of(row, 10'000));
        }
      });
    };
    EXPECT_LT(fetched_for(0, kRows), images / 20);
    EXPECT_LT(fetched_for(kRows - 1, kRows), images / 7);
    EXPECT_LT(fetched_for(1, 7), images * 12 / 10);
    EXPECT_LT(
        bytes_fetched_by([&] { std::ignore = rows_of(open, {file, file.size / 2, file.size * 3 / 4}); }),
        images * 4 / 10);
    expect_outage_to_pass_through(open, file, 30);
  }
}

TEST(ColumnTables, ADamagedPageLosesOnlyItsRows) {
  const ScratchFile scratch;
  std::string bytes = as_parquet(*make_table(8, 1000), 8, 2);
  bytes[bytes.find(random_bytes(1000, 4).substr(500, 50))] ^= 1;
  EXPECT_THAT(
      captions_of(open_parquet, scratch.holding(bytes)),
      ElementsAre("0", "1", "2", "3", AllOf(StartsWith("!row 5:"), HasSubstr("2 rows are lost")), "6", "7"));

  bytes = as_parquet(*make_table(5, 1000), 3, 2);
  bytes.replace(4, 20, 20, '\xFF');
  EXPECT_THAT(captions_of(open_parquet, scratch.holding(bytes)),
              ElementsAre(AllOf(StartsWith("!row 1:"), HasSubstr("3 rows are lost")), "3", "4"));
}

TEST(ColumnTables, ADamagedBatchLosesOnlyItsRows) {
  const ScratchFile scratch;
  const std::string whole = as_arrow(*make_table(6, 100), 2);
  std::string bytes = whole;
  const std::size_t batch = whole.rfind("<image 2>");  // the padding of the one before repeats it
  bytes.replace(batch - 12, 4, "\x7F\x7F\x7F\x7F");    // an offset
  EXPECT_THAT(captions_of(open_arrow, scratch.holding(bytes)),
              ElementsAre("0", "1", AllOf(StartsWith("!row 3:"), HasSubstr("2 rows are lost")), "4", "5"));

  bytes = whole;
  bytes.replace(bytes.rfind("\xFF\xFF\xFF\xFF", batch), 16, 16, '\0');
  const FileInfo file = scratch.holding(bytes);
  EXPECT_THAT(captions_of(open_arrow, file), ElementsAre("0", "1", HasSubstr("header is damaged"), "4", "5"));
  StreamFormat{open_arrow}.expect_parts_to_tile(file, 20);

  EXPECT_THAT(captions_of(open_arrow, scratch.holding(whole.substr(0, whole.find("<image 5>")))),
              ElementsAre("0", "1", "2", "3", AllOf(HasSubstr("cut short"), HasSubstr("2 rows are lost"))));
}

TEST(ColumnTables, ASizePastTheLimitIsRefused) {
  // In a compressed batch, each buffer starts with its unpacked size.
  std::string bytes = read_file(table_fixture("types_file.arrow").address);
  for (std::size_t at = 0; (at = bytes.find("\x04\x22\x4D\x18", at + 1)) != std::string::npos;)
    bytes[at - 4] = 1;
  EXPECT_THAT(rows_of(open_arrow, {ScratchFile().holding(bytes)}),
              ElementsAre(HasSubstr("limit of 1 GiB"), HasSubstr("limit of 1 GiB")));
}

TEST(ColumnTables, AFileOfAnotherKindGivesOneProblem) {
  const ScratchFile scratch;
  for (const Opener open : {open_parquet, open_arrow}) {
    const FileInfo pointer =
        scratch.holding("version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 3\n");
    EXPECT_THAT(rows_of(open, {pointer}), ElementsAre(HasSubstr("git lfs pull")));
    StreamFormat{open}.expect_parts_to_tile(pointer, 5);
    StreamFormat{open}.expect_marks_to_resume({pointer});
    EXPECT_THAT(rows_of(open, {scratch.holding("")}), ElementsAre(HasSubstr("empty")));
    EXPECT_THAT(rows_of(open, {scratch.holding("image,text\n")}), ElementsAre(HasSubstr("It is not a")));
  }
  EXPECT_THAT(
      rows_of(open_parquet, {scratch.holding(as_parquet(*make_table(5, 1000), 5, 5).substr(0, 3000))}),
      ElementsAre(HasSubstr("footer")));
}

TEST(ColumnTables, DamageIsSurvived) {
  for (const auto& [open, name] : kTypeFixtures) {
    SCOPED_TRACE(name);
    const std::string bytes = read_file(table_fixture(name).address);
    expect_damage_to_be_survived(open, bytes, 150, {.caption = "list", .mask = "struct"});
    expect_damage_to_be_survived(open, bytes, 150, {.caption = "dictionary", .mask = "binary_view"});
  }
  expect_damage_to_be_survived(open_parquet, as_parquet(*make_table(30, 100), 20, 4), 150);
}

}  // namespace
}  // namespace brume::testing
