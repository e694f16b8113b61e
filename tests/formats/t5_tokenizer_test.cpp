#include "formats/t5_tokenizer.h"

#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using ::testing::ElementsAre;

constexpr auto kUnigram = R"({"model": {"unk_id": 2, "vocab": [["<pad>", 0], ["</s>", 0], ["<unk>", 0],
    ["▁", -2], ["a", -3], ["b", -3], ["▁a", -4], ["ab", -9], ["▁b", -6]]}})";

T5Tokenizer small() {
  return T5Tokenizer(ModelFolder::in_memory(
      "mine", {{"tokenizer.json", kUnigram}, {"tokenizer_config.json", R"({"extra_ids": 2})"}}));
}

TEST(T5Tokenizer, WordsBecomeTheirLikeliestPiecesAndAreEndedAndPadded) {
  EXPECT_THAT(small().encode(" ab\u00a0\tb ", 7), ElementsAre(6, 5, 3, 5, 1, 0, 0));
  EXPECT_THAT(small().encode("▁▁a▁a", 4), ElementsAre(3, 6, 6, 1));
  EXPECT_THAT(small().encode("", 2), ElementsAre(1, 0));
  EXPECT_THAT(small().encode("a??a\xff", 5), ElementsAre(6, 2, 4, 2, 1));
}

TEST(T5Tokenizer, SpecialTokensArePickedOutAndSentinelsCountBackwards) {
  EXPECT_THAT(small().encode("a<extra_id_0>a </s><extra_id_1>", 6), ElementsAre(6, 10, 6, 1, 9, 1));
  EXPECT_EQ(small().vocabulary_size(), 11);
}

TEST(T5Tokenizer, ALongTextIsCutBeforeItsEndToken) {
  EXPECT_THAT(small().encode("a a a a", 3), ElementsAre(6, 6, 1));
  EXPECT_EQ(small().count("a a a a"), 5);
}

TEST(T5Tokenizer, BothPublishedFilesGiveTransformersIds) {
  const auto folder = external_data("tokenizers/t5");
  if (!folder) GTEST_SKIP();
  for (const auto* file : {"spiece.model", "tokenizer.json"}) {
    const T5Tokenizer tokenizer(ModelFolder::in_memory("t5", {{file, read_file(*folder / file)}}));
    EXPECT_THAT(tokenizer.encode("a ｐｈｏｔｏ  of<extra_id_0>", 6), ElementsAre(3, 9, 1202, 13, 32099, 1));
    EXPECT_EQ(tokenizer.vocabulary_size(), 32100);
  }
}

TEST(T5Tokenizer, Umt5SpellsStrangeLettersAsBytesUnlessItsJsonSaysNotTo) {
  const ModelFolder folder = ModelFolder::open(fixture("wan/t2v/tokenizer"));
  const T5Tokenizer tokenizer(folder);
  constexpr int kBytes = 4;  // after the special tokens
  EXPECT_THAT(tokenizer.encode("猫 Zé <extra_id_0>", 9),
              ElementsAre(260, 370, 260, 348, kBytes + 0xc3, kBytes + 0xa9, 672, 1, 0));
  EXPECT_EQ(tokenizer.vocabulary_size(), 673);

  const T5Tokenizer without(ModelFolder::in_memory(
      "mine",
      {{"spiece.model", folder.read("spiece.model")}, {"tokenizer.json", R"({"model": {"unk_id": 3}})"}}));
  EXPECT_THAT(without.encode("Zéé", 4), ElementsAre(260, 348, 3, 1));
}

TEST(T5Tokenizer, ADamagedFolderIsNamed) {
  for (const auto* file : {"spiece.model", "tokenizer.json", "other"})
    for (const auto* contents : {"", "version 1", R"({"model": {"unk_id": 2, "vocab": [["a", -1]]}})"})
      EXPECT_TRUE(
          refuses([&] { T5Tokenizer(ModelFolder::in_memory("mine", {{file, contents}})); }, {"mine"}));
}

}  // namespace
}  // namespace brume::testing
