#include "data/text.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cstdint>

#include "base/error.h"

namespace brume {

std::string read_text(const Path& file, Index limit) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string bytes = read_file(file, limit);
  std::string text;
  text.reserve(bytes.size());
  for (Index next = bytes.starts_with(kByteOrderMark) ? std::ssize(kByteOrderMark) : 0;
       next < std::ssize(bytes);) {
    const Index start = next;
    UChar32 letter = 0;
    U8_NEXT(bytes, next, std::ssize(bytes), letter);  // NOLINT(bugprone-inc-dec-in-conditions): ICU's macro
    if (letter <= 0) {                                // UTF-16 is full of zeros
      fail<InputError>("{} is not UTF-8 text (line {}). Save it as UTF-8.", file.string(),
                       std::ranges::count(text, '\n') + 1);
    }
    if (letter != '\r')
      text.append(bytes, start, next - start);
    else if (bytes[next] != '\n')
      text += '\n';
  }
  return text;
}

std::string single_spaced(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (!std::string_view(" \t\r\n").contains(letter))
      result += letter;
    else if (!result.empty() && result.back() != ' ')
      result += ' ';
  }
  if (result.ends_with(' ')) result.pop_back();
  return result;
}

std::string folded(std::string_view name) {
  UErrorCode status = U_ZERO_ERROR;
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  if (const icu::Normalizer2* folder = icu::Normalizer2::getNFKCCasefoldInstance(status))
    folder->normalizeUTF8(0, name, sink, nullptr, status);
  if (status > U_ZERO_ERROR) fail("ICU cannot fold the name {}: {}.", name, u_errorName(status));
  return result;
}

}  // namespace brume
