#include "formats/text.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>

#include "base/error.h"

namespace brume {
namespace {

// A zero stands for all from the first malformed letter on.
std::string from_utf16(std::string_view bytes, TextEncoding encoding) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUConverterPointer converter(
      ucnv_open(encoding == TextEncoding::Utf16Big ? "UTF-16BE" : "UTF-16LE", &status));
  ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  std::u16string units(bytes.size() / 2 + 1, u'\0');
  char16_t* end = units.data();
  const char* source = bytes.data();
  ucnv_toUnicode(converter.getAlias(), &end, end + units.size(), &source, source + bytes.size(), nullptr,
                 /*flush=*/1, &status);
  units.resize(end - units.data() + (status > U_ZERO_ERROR ? 1 : 0));
  std::string text;
  icu::UnicodeString::readOnlyAlias(units).toUTF8String(text);
  return text;
}

// How much of it is UTF-8 without zeros, which binary files and unmarked UTF-16 are full of.
Index length_of_text(std::string_view bytes) {
  for (Index next = 0; next < std::ssize(bytes);) {
    const Index start = next;
    UChar32 letter = 0;
    U8_NEXT(bytes, next, std::ssize(bytes), letter);  // NOLINT(bugprone-inc-dec-in-conditions): ICU's macro
    if (letter <= 0) return start;
  }
  return std::ssize(bytes);
}

std::string with_plain_line_ends(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (std::size_t end = text.find('\r'); end != std::string_view::npos; end = text.find('\r')) {
    result.append(text.substr(0, end));
    text.remove_prefix(end + 1);
    if (!text.starts_with('\n')) result += '\n';
  }
  result.append(text);
  return result;
}

}  // namespace

std::string decode_text(std::string_view bytes, const std::string& name) {
  const TextEncoding encoding = encoding_of(bytes);
  if (bytes.starts_with(byte_order_mark(encoding))) bytes.remove_prefix(byte_order_mark(encoding).size());
  auto text = decode_piece(bytes, encoding);
  if (!text) fail<InputError>("{} is not UTF-8 text (line {}). Save it as UTF-8.", name, text.error() + 1);
  return *std::move(text);
}

TextEncoding encoding_of(std::string_view start) {
  for (const TextEncoding encoding : {TextEncoding::Utf16Little, TextEncoding::Utf16Big})
    if (start.starts_with(byte_order_mark(encoding))) return encoding;
  return TextEncoding::Utf8;
}

std::string_view byte_order_mark(TextEncoding encoding) {
  if (encoding == TextEncoding::Utf8) return "\xEF\xBB\xBF";
  return encoding == TextEncoding::Utf16Little ? "\xFF\xFE" : "\xFE\xFF";
}

std::expected<std::string, Index> decode_piece(std::string_view bytes, TextEncoding encoding) {
  if (encoding != TextEncoding::Utf8) return decode_piece(from_utf16(bytes, encoding), TextEncoding::Utf8);
  const Index length = length_of_text(bytes);
  std::string text = with_plain_line_ends(bytes.substr(0, length));
  if (length < std::ssize(bytes)) return std::unexpected(std::ranges::count(text, '\n'));
  return text;
}

void refuse_rich_text(std::string_view text, const std::string& name) {
  if (text.starts_with("{\\rtf"))
    fail<InputError>(
        "{} is rich text (RTF), whose formatting codes would be taken for words. Save it as plain text, in a "
        ".txt file: in TextEdit, choose Format > Make Plain Text.",
        name);
}

std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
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
