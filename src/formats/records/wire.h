#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Protocol Buffers' wire format, read in place. An InputError says that it is malformed.
namespace brume::wire {

struct Field {
  int number = 0;
  // Its contents. Those of a single number are that number's bytes, so that it reads like a packed list.
  std::string_view bytes;
};

// These take from the front of the text.
[[nodiscard]] std::optional<Field> take_field(std::string_view& message);  // nothing at its end
[[nodiscard]] std::uint64_t take_varint(std::string_view& bytes);

// The last such field of the message, or else Protocol Buffers' default: empty, or zero.
[[nodiscard]] std::string_view bytes_in(std::string_view message, int number);
[[nodiscard]] std::uint64_t integer_in(std::string_view message, int number);

[[nodiscard]] std::string varint(std::uint64_t value);
[[nodiscard]] std::string integer_field(int number, std::uint64_t value);
[[nodiscard]] std::string float_field(int number, float value);
[[nodiscard]] std::string double_field(int number, double value);
[[nodiscard]] std::string bytes_field(int number, std::string_view bytes);

}  // namespace brume::wire
