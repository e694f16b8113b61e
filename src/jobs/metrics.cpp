#include "jobs/metrics.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "formats/event_file.h"

namespace brume {
namespace {

Index bytes_of_lines_before(std::istream& in, Index step) {
  Index kept = 0;
  for (std::string line; std::getline(in, line) && !in.eof(); kept += std::ssize(line) + 1) {
    const auto entry = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!entry.contains("step") || entry["step"] >= step) break;
  }
  return kept;
}

std::ofstream continued(const Path& file, Index (*bytes_before)(std::istream&, Index), Index step) {
  std::error_code reported_by_append;
  std::filesystem::create_directories(file.parent_path(), reported_by_append);
  std::ifstream in(file, std::ios::binary);
  std::filesystem::resize_file(file, bytes_before(in, step), reported_by_append);
  return {file, std::ios::app | std::ios::binary};
}

}  // namespace

MetricsFiles::MetricsFiles(Path folder, Index first_step)
    : folder_(std::move(folder)),
      lines_(continued(folder_ / kMetricsFile, bytes_of_lines_before, first_step)),
      events_(continued(folder_ / kEventsFile, events::bytes_before, first_step)) {
  append(lines_, kMetricsFile, "");
  append(events_, kEventsFile, events_.tellp() == 0 ? events::opening() : "");
}

void MetricsFiles::add(Index step, const Scalars& scalars) {
  nlohmann::ordered_json line{{"step", step}};
  for (const auto& [name, value] : scalars) line[name] = value;
  append(lines_, kMetricsFile, line.dump() + '\n');
  append(events_, kEventsFile, events::record_of(step, scalars));
}

void MetricsFiles::append(std::ofstream& out, const char* name, std::string_view entry) const {
  if (!(out << entry << std::flush))
    fail("Cannot write {}: {}. Once that is mended, the same command continues.", (folder_ / name).string(),
         std::generic_category().message(errno));
}

}  // namespace brume
