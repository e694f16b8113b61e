#include "formats/clip_tokenizer.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "base/safetensors.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

ClipTokenizer tokenizer_of(const std::string& model) {
  return ClipTokenizer(ModelFolder::open(fixture("models") / model / "tokenizer"));
}

TEST(ClipTokenizer, GivesTransformersIdsUnderBothPaddingConventions) {
  for (const std::string model : {"sd1", "sd2"}) {
    const SafetensorsFile expected(fixture("models/reference/" + model + ".safetensors"));
    const ClipTokenizer tokenizer = tokenizer_of(model);
    const auto ids = expected.read("token_ids").row(1).to_vector<std::int32_t>();
    EXPECT_EQ(tokenizer.encode("a white ankle boot, photographed at dusk"), ids);
    std::vector empty{ids.front(), std::ranges::max(ids)};  // the end token is the last of the vocabulary
    empty.resize(ids.size(), ids.back());
    EXPECT_EQ(tokenizer.encode(""), empty);
  }
}

TEST(ClipTokenizer, CaseSpacingAndTheSpellingOfAccentsDoNotMatter) {
  const ClipTokenizer tokenizer = tokenizer_of("sd1");
  EXPECT_EQ(tokenizer.encode(" A\tRED\u00a0\r\nCAFE\u0301 "), tokenizer.encode("a red caf\u00e9"));
  EXPECT_EQ(tokenizer.encode("a \xff"), tokenizer.encode("a \ufffd"));
}

TEST(ClipTokenizer, ALongTextIsCutBeforeItsEndToken) {
  const ClipTokenizer tokenizer = tokenizer_of("sd2");
  const std::string text(100'000, 'q');
  EXPECT_EQ(tokenizer.count(text), 100'002);
  EXPECT_EQ(tokenizer.encode(text).size(), 77);
  EXPECT_EQ(tokenizer.encode(text).back(), tokenizer.encode("")[1]);
}

TEST(ClipTokenizer, ADamagedFolderIsNamed) {
  const auto open = [](const std::string& vocabulary) {
    return [=] {
      ClipTokenizer(ModelFolder::in_memory("mine", {{"vocab.json", vocabulary}, {"merges.txt", ""}}));
    };
  };
  for (const auto* vocabulary : {"", "[]", R"({"a": 0})", R"({"a": "b"})"})
    EXPECT_TRUE(refuses(open(vocabulary), {"mine"}));
}

}  // namespace
}  // namespace brume::testing
