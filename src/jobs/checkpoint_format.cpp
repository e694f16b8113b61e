#include "jobs/checkpoint_format.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "config/number.h"

namespace brume {
namespace {

constexpr Index kChecksumsVersion = 1;

std::optional<Json> parsed(std::string_view text) try {
  return std::make_optional(parse_json(text, kChecksumsFile));
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace

std::string to_text(const Checksums& checksums) {
  Json files = Json::object();
  for (const auto& [name, sum] : checksums) files[name] = {{"bytes", sum.bytes}, {"xxh128", sum.xxh128}};
  return Json{{"format_version", kChecksumsVersion}, {"files", files}}.dump(2) + '\n';
}

std::optional<Checksums> parse_checksums(std::string_view text) try {
  const std::optional<Json> record = parsed(text);
  if (!record) return std::nullopt;
  if (const Index version = record->at("format_version"); version > kChecksumsVersion)
    fail<InputError>(
        "The checkpoint's format_version is {}, but this Brume is too old to read that. Update it.", version);
  Checksums checksums;
  for (const auto& [name, sum] : record->at("files").items()) {
    if (name.contains('/')) return std::nullopt;
    checksums[name] = {sum.at("bytes"), sum.at("xxh128")};
  }
  return checksums;
} catch (const Json::exception&) {
  return std::nullopt;
}

std::string state_file(Index host, Index number) {
  return host == 0 && number == 0 ? "state.safetensors"
                                  : std::format("state-{}-{}.safetensors", host, number);
}

bool is_state_file(std::string_view name) {
  return name.starts_with("state") && name.ends_with(".safetensors");
}

std::string PartName::text() const {
  if (std::ranges::all_of(origin, [](Index start) { return start == 0; })) return buffer;
  std::string name = buffer;
  for (char separator = '@'; const Index start : origin)
    name += std::exchange(separator, ',') + std::to_string(start);
  return name;
}

PartName PartName::parse(const std::string& text) {
  const std::size_t at = text.find('@');
  PartName name{.buffer = text.substr(0, at)};
  if (at == std::string::npos) return name;
  for (const auto start : std::views::split(std::string_view(text).substr(at + 1), ','))
    name.origin.push_back(parse_number<Index>({start.begin(), start.end()}).value_or(-1));
  return name;
}

}  // namespace brume
