#pragma once

#include <unicode/regex.h>

#include <memory>
#include <string>

// The calls to ICU that the tokenizers share.
namespace brume::unicode {

using Text = icu::UnicodeString;

void check(UErrorCode status);  // throws if it is a failure

[[nodiscard]] std::string utf8(const Text& text);
[[nodiscard]] Text composed(const Text& text);  // NFC
[[nodiscard]] std::unique_ptr<icu::RegexPattern> pattern(const Text& expression);

}  // namespace brume::unicode
