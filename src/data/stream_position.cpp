#include "data/stream_position.h"

#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"

namespace brume {
namespace {

constexpr int kFormatVersion = 1;

Json::array_t numbers_of(const Ticket& ticket) {
  return {ticket.turn.epoch, ticket.turn.place, ticket.shard, ticket.mark.offset, ticket.mark.row};
}

template <std::size_t N>
std::array<Index, N> counts(const Json& list) {
  const auto numbers = list.get<std::array<Index, N>>();
  if (std::ranges::min(numbers) < 0)
    fail<InputError>("The saved position in the data has a negative number.");
  return numbers;
}

StreamPosition position_from(const Json& saved) {
  if (saved.at("format_version") > kFormatVersion)
    fail<InputError>("A newer version of Brume saved the position in the data. Update Brume to resume.");
  StreamPosition position{.stream = saved.at("stream")};
  const auto at = counts<7>(saved.at("cursor"));
  position.records.cursor = {{at[0], at[1]}, at[2], at[3], at[4], {at[5], at[6]}};
  for (const Json& list : saved.at("due")) {
    const auto [epoch, place, shard, offset, row] = counts<5>(list);
    position.records.due.push_back({{epoch, place}, shard, {offset, row}});
  }
  const auto seen = counts<5>(saved.at("tally"));
  position.tally = {seen[0], {seen[1], seen[2]}, {seen[3], seen[4]}};
  return position;
}

}  // namespace

std::string StreamPosition::to_text() const {
  const RecordSequence::Cursor& at = records.cursor;
  Json due = Json::array();
  for (const Ticket& ticket : records.due) due.push_back(numbers_of(ticket));
  return Json{
      {"format_version", kFormatVersion},
      {"stream", stream},
      {"cursor",
       {at.turn.epoch, at.turn.place, at.window, at.size, at.shards_done, at.mark.offset, at.mark.row}},
      {"due", due},
      {"tally", {tally.epoch, tally.in_epoch.good, tally.in_epoch.bad, tally.in_run.good, tally.in_run.bad}}}
      .dump();
}

std::vector<StreamPosition> StreamPosition::all_from_text(const std::string& text) try {
  const Json saved = parse_json(text, "The saved position in the data");
  if (!saved.is_array() || saved.empty()) return {position_from(saved)};
  std::vector<StreamPosition> shares;
  for (const Json& share : saved) shares.push_back(position_from(share));
  return shares;
} catch (const Json::exception& problem) {
  fail<InputError>("The saved position in the data is damaged: {}", problem.what());
}

std::string join_positions(const std::vector<std::string>& positions) {
  if (std::ranges::all_of(positions, &std::string::empty)) return {};
  return positions.size() == 1 ? positions[0] : std::format("{::s}", positions);
}

}  // namespace brume
