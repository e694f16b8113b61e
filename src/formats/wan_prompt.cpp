#include "formats/wan_prompt.h"

#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/utf.h>

#include <charconv>
#include <functional>
#include <ranges>

#include "formats/html_entities.h"
#include "formats/text.h"
#include "formats/unicode.h"

namespace brume {
namespace {

using unicode::check;
using unicode::Text;

constexpr int kMostRounds = 8;  // of repairs that uncover others, as in "&amp;amp;"
constexpr UChar32 kReplacement = 0xfffd;
constexpr std::size_t kLongestBareEntity = 6;

// Replaces each match of an expression.
class Repair {
 public:
  using Change = std::function<Text(const Text& match)>;

  Repair(const Text& expression, Change change)
      : pattern_(unicode::pattern(expression)), change_(std::move(change)) {}
  Repair(const Text& expression, const Text& replacement)
      : Repair(expression, Change([replacement](const Text& /*match*/) { return replacement; })) {}

  Text operator()(const Text& text) const {
    UErrorCode status = U_ZERO_ERROR;
    const std::unique_ptr<icu::RegexMatcher> matcher(pattern_->matcher(text, status));
    check(status);
    Text result;
    int done = 0;
    for (; matcher->find(status) != 0; done = matcher->end(status))
      result.append(text, done, matcher->start(status) - done).append(change_(matcher->group(status)));
    check(status);
    return result.append(text, done, text.length() - done);
  }

 private:
  std::shared_ptr<const icu::RegexPattern> pattern_;
  Change change_;
};

const icu::Normalizer2& compatibility_forms() {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* forms = icu::Normalizer2::getNFKCInstance(status);
  check(status);
  return *forms;
}

Text of_usual_width(const Text& letter) {
  UErrorCode status = U_ZERO_ERROR;
  return compatibility_forms().normalize(letter, status);
}

Text letters_of(const Text& ligature) {
  Text letters;
  compatibility_forms().getRawDecomposition(ligature[0], letters);
  return letters;
}

// The control codes from 0x80 are nearly always meant as Windows' punctuation.
Text as_on_windows(const Text& code) {
  const auto byte = static_cast<char>(code[0]);
  return {&byte, 1, "windows-1252"};
}

// "233;" or "xe9"
Text numbered_entity(std::string_view digits) {
  const bool is_hexadecimal = digits.starts_with('x') || digits.starts_with('X');
  UChar32 code = 0;  // which stays if the number is too large
  std::from_chars(digits.begin() + (is_hexadecimal ? 1 : 0), digits.end(), code, is_hexadecimal ? 16 : 10);
  if (code == 0 || code > UCHAR_MAX_VALUE || U_IS_SURROGATE(code)) return {kReplacement};
  if (code >= 0x80 && code < 0xa0) return as_on_windows(Text(code));
  const bool is_control =
      code == 0x7f || (code < ' ' && !std::string_view("\t\n\f\r").contains(static_cast<char>(code)));
  return is_control || U_IS_UNICODE_NONCHAR(code) ? Text() : Text(code);
}

// "&eacute;", "&#233;", or the start of "&eacutesomething"
Text entity(const Text& match) {
  const std::string text = unicode::utf8(match);
  const std::string_view body = std::string_view(text).substr(1);
  if (body.starts_with('#')) return numbered_entity(body.substr(1));
  if (body.ends_with(';')) {
    const std::optional<char16_t> letter = html_entity(body.substr(0, body.size() - 1));
    return letter ? Text(*letter) : match;
  }
  for (std::size_t length = std::min(body.size(), kLongestBareEntity); length > 0; --length) {
    const std::string_view name = body.substr(0, length);
    if (is_bare_html_entity(name))
      return Text(html_entity(name).value_or(0)) + Text::fromUTF8(body.substr(length));
  }
  return match;
}

// ftfy also reads those of a text that was put into capitals: "&EACUTE;".
Text whole_entity(const Text& match) {
  Text meant = entity(match);
  const icu::Locale& anywhere = icu::Locale::getRoot();
  if (meant != match || Text(match).toUpper(anywhere) != match) return meant;
  return entity(Text(match).toLower(anywhere)).toUpper(anywhere);
}

// What ftfy does to a line.
Text mended(Text line, bool reads_entities) {
  static const Repair whole_entities(uR"(&(?:#[0-9]+|#[xX][0-9a-fA-F]+|[0-9A-Za-z]+);)", whole_entity);
  static const std::vector<Repair> repairs{
      {uR"([\x80-\x9f])", as_on_windows},
      {uR"([ĲĳŉǄ-ǌǱ-ǳﬀ-ﬆ])", letters_of},
      {uR"([\u3000\uff01-\uffef])", of_usual_width},
      {uR"([ʼ‘-‛])", Text(u"'")},
      {uR"([“-‟])", Text(u"\"")},
      {uR"(\x1b\[[\d;]*[a-zA-Z])", Text()},  // a terminal's colours
      {uR"([\x00-\x08\x0b\x0e-\x1f\x7f\u206a-\u206f\ufeff\ufff9-\ufffc])", Text()},
  };
  for (int round = 0; round < kMostRounds; ++round) {
    Text next = reads_entities ? whole_entities(line) : line;
    for (const Repair& repair : repairs) next = repair(next);
    next = unicode::composed(next);
    if (next == line) break;
    line = std::move(next);
  }
  return line;
}

}  // namespace

std::string clean_wan_prompt(std::string_view prompt) {
  static const Repair entities(uR"(&(?:#[0-9]+|#[xX][0-9a-fA-F]+|[0-9A-Za-z]+);?)", entity);
  static const Repair spaces(uR"(\p{White_Space})", Text(u" "));
  Text text;
  bool is_markup = false;  // in which ftfy leaves the entities alone, from that line on
  for (const auto range : std::views::split(prompt, '\n')) {
    const std::string_view line(range);
    is_markup = is_markup || line.contains('<');
    text.append(mended(Text::fromUTF8(line), !is_markup)).append(u' ');
  }
  return single_spaced(unicode::utf8(spaces(entities(entities(text)))));
}

}  // namespace brume
