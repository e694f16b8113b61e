#include "formats/records/wire.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "formats/raw_bytes.h"

namespace brume::wire {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

CodedInputStream input_of(std::string_view bytes) {
  const auto size = std::min<std::size_t>(bytes.size(), std::numeric_limits<int>::max());
  return CodedInputStream(reinterpret_cast<const std::uint8_t*>(bytes.data()), static_cast<int>(size));
}

[[noreturn]] void malformed() { fail<InputError>("It is not a well-formed Protocol Buffers message."); }

}  // namespace

std::optional<Field> take_field(std::string_view& message) {
  if (message.empty()) return std::nullopt;
  CodedInputStream input = input_of(message);
  const std::uint32_t tag = input.ReadTag();
  const int start = input.CurrentPosition();
  if (!WireFormatLite::SkipField(&input, tag)) malformed();
  Field field{WireFormatLite::GetTagFieldNumber(tag), message.substr(start, input.CurrentPosition() - start)};
  message.remove_prefix(input.CurrentPosition());
  if (WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
    const std::uint64_t length = take_varint(field.bytes);
    if (length != field.bytes.size()) malformed();
  }
  return field;
}

std::uint64_t take_varint(std::string_view& bytes) {
  CodedInputStream input = input_of(bytes);
  std::uint64_t value = 0;
  if (!input.ReadVarint64(&value)) malformed();
  bytes.remove_prefix(input.CurrentPosition());
  return value;
}

std::string_view bytes_in(std::string_view message, int number) {
  std::string_view result;
  while (const auto field = take_field(message))
    if (field->number == number) result = field->bytes;
  return result;
}

std::uint64_t integer_in(std::string_view message, int number) {
  std::string_view bytes = bytes_in(message, number);
  return bytes.empty() ? 0 : take_varint(bytes);
}

std::string varint(std::uint64_t value) {
  std::array<std::uint8_t, 10> bytes{};
  return {bytes.data(), CodedOutputStream::WriteVarint64ToArray(value, bytes.data())};
}

std::string integer_field(int number, std::uint64_t value) {
  return varint(WireFormatLite::MakeTag(number, WireFormatLite::WIRETYPE_VARINT)) + varint(value);
}

std::string float_field(int number, float value) {
  return varint(WireFormatLite::MakeTag(number, WireFormatLite::WIRETYPE_FIXED32)) + little_endian(value);
}

std::string double_field(int number, double value) {
  return varint(WireFormatLite::MakeTag(number, WireFormatLite::WIRETYPE_FIXED64)) + little_endian(value);
}

std::string bytes_field(int number, std::string_view bytes) {
  std::string field = varint(WireFormatLite::MakeTag(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED));
  field += varint(bytes.size());
  field += bytes;
  return field;
}

}  // namespace brume::wire
