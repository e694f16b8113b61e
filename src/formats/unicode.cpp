#include "formats/unicode.h"

#include <unicode/normalizer2.h>

#include "base/error.h"

namespace brume::unicode {

void check(UErrorCode status) {
  if (status > U_ZERO_ERROR) fail("ICU cannot process a caption: {}.", u_errorName(status));
}

std::string utf8(const Text& text) {
  std::string result;
  return text.toUTF8String(result);
}

Text composed(const Text& text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* composer = icu::Normalizer2::getNFCInstance(status);
  check(status);
  Text result = composer->normalize(text, status);
  check(status);
  return result;
}

std::unique_ptr<icu::RegexPattern> pattern(const Text& expression) {
  UErrorCode status = U_ZERO_ERROR;
  std::unique_ptr<icu::RegexPattern> compiled(icu::RegexPattern::compile(expression, 0, status));
  check(status);
  return compiled;
}

}  // namespace brume::unicode
