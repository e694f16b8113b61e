#include "formats/event_file.h"

#include <chrono>
#include <utility>

#include "formats/records/little_endian.h"
#include "formats/records/tfrecord_frame.h"
#include "formats/records/wire.h"

namespace brume::events {
namespace {

enum EventField : std::uint8_t { WallTime = 1, Step = 2, FileVersion = 3, Summary = 5 };
constexpr int kValueOfSummary = 1;
enum ValueField : std::uint8_t { Tag = 1, SimpleValue = 2 };

constexpr std::uint64_t kLargestRecord = 1 << 28;

template <class Float>
std::string float_field(int number, Float value) {
  constexpr int kWireType = sizeof(Float) == 8 ? 1 : 5;
  return wire::varint((number * 8) + kWireType) + little_endian(value);
}

std::string record(const std::string& fields) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string event = float_field(WallTime, now.count()) + fields;
  return tfrecord::header_for(event.size()) + event + tfrecord::checksum_of(event);
}

}  // namespace

std::string opening() { return record(wire::bytes_field(FileVersion, "brain.Event:2")); }

std::string record_of(Index step, const std::map<std::string, double>& scalars) {
  std::string values;
  for (const auto& [tag, value] : scalars)
    values += wire::bytes_field(
        kValueOfSummary, wire::bytes_field(Tag, tag) + float_field(SimpleValue, static_cast<float>(value)));
  return record(wire::integer_field(Step, step) + wire::bytes_field(Summary, values));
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
