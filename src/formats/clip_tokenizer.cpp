#include "formats/clip_tokenizer.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <ranges>

#include "formats/clip_vocabulary.h"
#include "formats/unicode.h"

namespace brume {
namespace {

using Ids = std::vector<std::int32_t>;
using unicode::check;
using unicode::utf8;

// Composed, and in lower case letter by letter, without the rules that depend on a letter's neighbours.
std::string normalized(std::string_view text) {
  const icu::UnicodeString composed = unicode::composed(icu::UnicodeString::fromUTF8(text));
  icu::UnicodeString result;
  for (int i = 0; i < composed.length(); i = composed.moveIndex32(i, 1)) {
    result.append(u_tolower(composed.char32At(i)));
    if (composed.char32At(i) == u'İ') result.append(u'\u0307');  // the one letter that becomes two
  }
  return utf8(result);
}

std::unique_ptr<icu::RegexPattern> word_pattern() {
  return unicode::pattern(
      uR"(<\|startoftext\|>|<\|endoftext\|>|'(?:s|t|re|ve|m|ll|d)|\p{L}+|\p{N}|[^\p{White_Space}\p{L}\p{N}]+)");
}

}  // namespace

struct ClipTokenizer::Tables {
  ClipVocabulary vocabulary;
  AddedTokens added{vocabulary.added, normalized};
  std::unique_ptr<icu::RegexPattern> words = word_pattern();

  explicit Tables(const ModelFolder& folder) : vocabulary(read_clip_vocabulary(folder)) {}

  void add_words(std::string_view text, Ids& ids) const {
    UErrorCode status = U_ZERO_ERROR;
    const icu::UnicodeString wide = icu::UnicodeString::fromUTF8(text);
    const std::unique_ptr<icu::RegexMatcher> matcher(words->matcher(wide, status));
    check(status);
    while (matcher->find(status) != 0) {
      const std::string word = utf8(matcher->group(status));
      // transformers spells a special token that was not picked out, for its letter case, as three words.
      const bool special = word.starts_with("<|") && word.ends_with("text|>");
      for (const std::string& part :
           special ? std::vector<std::string>{"<|", word.substr(2, word.size() - 4), "|>"}
                   : std::vector{word})
        ids.append_range(vocabulary.pairs.encode(part));
    }
    check(status);
  }

  [[nodiscard]] Ids ids_of(std::string_view text) const {
    Ids ids{vocabulary.start};
    added.split(text, ids, [&](std::string_view plain) { add_words(plain, ids); });
    return ids;
  }
};

ClipTokenizer::ClipTokenizer(const ModelFolder& folder) : tables_(std::make_shared<Tables>(folder)) {}

Ids ClipTokenizer::encode(std::string_view text, Index pieces) const {
  const Ids whole = tables_->ids_of(text);
  const Index room = length() - 2;
  Ids ids;
  for (Index piece = 0; piece < pieces; ++piece) {
    ids.push_back(whole[0]);
    ids.append_range(whole | std::views::drop(1 + piece * room) | std::views::take(room));
    ids.push_back(tables_->vocabulary.end);
    ids.resize((piece + 1) * length(), tables_->vocabulary.padding);
  }
  return ids;
}

Index ClipTokenizer::pieces(std::string_view text) const {
  return std::max<Index>(ceil_div(count(text) - 2, std::max<Index>(length() - 2, 1)), 1);
}

Index ClipTokenizer::end_token() const { return tables_->vocabulary.end; }
Index ClipTokenizer::count(std::string_view text) const { return std::ssize(tables_->ids_of(text)) + 1; }
Index ClipTokenizer::length() const { return tables_->vocabulary.length; }
Index ClipTokenizer::vocabulary_size() const { return tables_->vocabulary.size; }

}  // namespace brume
