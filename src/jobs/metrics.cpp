#include "jobs/metrics.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"

namespace brume {

MetricsFile::MetricsFile(Path file, Index first_step) : path_(std::move(file)) {
  std::ifstream in(path_);
  std::uintmax_t kept = 0;
  for (std::string line; std::getline(in, line) && !in.eof(); kept += line.size() + 1) {
    const auto entry = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (entry.contains("step") && entry["step"] >= first_step) break;
  }
  out_.open(path_, std::ios::app);
  std::filesystem::resize_file(path_, kept);
}

void MetricsFile::add(Index step, const Scalars& scalars) {
  nlohmann::ordered_json line{{"step", step}};
  for (const auto& [name, value] : scalars) line[name] = value;
  if (!(out_ << line << '\n' << std::flush)) fail("Cannot write {}. Is the disk full?", path_.string());
}

}  // namespace brume
