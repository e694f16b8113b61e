#include "formats/event_file.h"

#include <algorithm>
#include <cctype>
#include <chrono>
#include <utility>

#include "formats/records/tfrecord_frame.h"
#include "formats/records/wire.h"

namespace brume::events {
namespace {

enum EventField : std::uint8_t { WallTime = 1, Step = 2, FileVersion = 3, Summary = 5 };
constexpr int kValueOfSummary = 1;
enum ValueField : std::uint8_t { Tag = 1, SimpleValue = 2, Image = 4, TensorValue = 8, SummaryMetadata = 9 };
enum ImageField : std::uint8_t { Height = 1, Width = 2, Colours = 3, Encoded = 4 };
enum TensorField : std::uint8_t { ElementType = 1, TensorShape = 2, StringValue = 8 };
constexpr int kStringType = 7;
constexpr int kPluginOfMetadata = 1;
constexpr int kNameOfPlugin = 1;

constexpr std::uint64_t kLargestRecord = 1 << 28;

std::string record(const std::string& fields) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string event = wire::double_field(WallTime, now.count()) + fields;
  return tfrecord::header_for(event.size()) + event + tfrecord::checksum_of(event);
}

std::string summary(Index step, const std::string& values) {
  return record(wire::integer_field(Step, step) + wire::bytes_field(Summary, values));
}

std::string value_of(const std::string& tag, const std::string& fields) {
  return wire::bytes_field(kValueOfSummary, wire::bytes_field(Tag, tag) + fields);
}

// TensorBoard reads text as Markdown, in which only a block of code has no markup.
std::string as_markdown(std::string_view text) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '-'; };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string code = "    ";
  for (const char c : text) c == '\n' || c == '\r' ? code += "\n    " : code += c;
  return code;
}

}  // namespace

std::string opening() { return record(wire::bytes_field(FileVersion, "brain.Event:2")); }

std::string record_of(Index step, const std::map<std::string, double>& scalars) {
  std::string values;
  for (const auto& [tag, value] : scalars)
    values += value_of(tag, wire::float_field(SimpleValue, static_cast<float>(value)));
  return summary(step, values);
}

std::string text_record(Index step, const std::map<std::string, std::string>& texts) {
  const std::string plugin = wire::bytes_field(
      SummaryMetadata, wire::bytes_field(kPluginOfMetadata, wire::bytes_field(kNameOfPlugin, "text")));
  std::string values;
  for (const auto& [tag, text] : texts) {
    const std::string tensor = wire::integer_field(ElementType, kStringType) +
                               wire::bytes_field(TensorShape, "") +
                               wire::bytes_field(StringValue, as_markdown(text));
    // The tag ends as tensorboardX's do.
    values += value_of(tag + "/text_summary", wire::bytes_field(TensorValue, tensor) + plugin);
  }
  return summary(step, values);
}

std::string image_record(Index step, const std::string& tag, const EncodedPicture& picture) {
  const std::string image = wire::integer_field(Height, picture.size.height) +
                            wire::integer_field(Width, picture.size.width) + wire::integer_field(Colours, 3) +
                            wire::bytes_field(Encoded, picture.bytes);
  return summary(step, value_of(tag, wire::bytes_field(Image, image)));
}

Index bytes_before(std::istream& file, Index step) {
  const auto take = [&](std::size_t count) {
    std::string bytes(count, '\0');
    return file.read(bytes.data(), std::ssize(bytes)) ? bytes : std::string();
  };
  for (Index kept = 0;; kept = file.tellg()) {
    const std::optional<std::uint64_t> length = tfrecord::length_in(take(tfrecord::kHeaderSize));
    if (!length || *length > kLargestRecord) return kept;
    const std::string event = take(*length);
    if (take(tfrecord::kChecksumSize) != tfrecord::checksum_of(event) ||
        std::cmp_greater_equal(wire::integer_in(event, Step), step))
      return kept;
  }
}

}  // namespace brume::events
