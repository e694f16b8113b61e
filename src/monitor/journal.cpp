#include "monitor/journal.h"

#include <cmath>

#include "base/host_memory.h"
#include "base/log.h"
#include "base/periodic.h"
#include "base/phase.h"
#include "monitor/journal_format.h"
#include "monitor/vitals.h"

namespace brume {
namespace {

constexpr std::chrono::milliseconds kBetweenLooks{100};
constexpr double kBetweenPulses = 30;  // seconds

// To five digits, which halves the file.
double shortened(double value) { return std::strtod(std::format("{:.4e}", value).c_str(), nullptr); }

}  // namespace

Journal::Journal(Path folder, Index host, const History& outline) : folder_(std::move(folder)) {
  const Path file = folder_ / journal_of_host(host);
  std::error_code reported_by_add;
  std::filesystem::create_directories(file.parent_path(), reported_by_add);
  const bool is_torn = std::ifstream(file).seekg(-1, std::ios::end).get() > '\n';
  file_.open(file, std::ios::app);
  if (is_torn) file_ << '\n';
  add("start", {{"format_version", kJournalVersion}, {"run", outline}, {"identity", own_identity()}});
  last_word_.emplace(file);
  pulse_ = std::jthread([this](const std::stop_token& stop) { keep_pulse(stop); });
}

void Journal::keep_pulse(const std::stop_token& stop) {
  Attempt told;
  do {
    const std::string phase = current_phase().name;
    const Index memory = process_memory().own;
    // Steps have lines of their own.
    const bool is_new_phase = phase != told.phase && !phase.contains("step ");
    const bool is_news =
        is_new_phase || std::abs(memory - told.memory) > std::max<Index>(told.memory / 20, 1 << 24);
    if (!is_news && time_now() < told.last_heard + kBetweenPulses) continue;
    told = {.last_heard = time_now(),
            .phase = phase,
            .memory = memory,
            .memory_limit = host_memory_limit(),
            .machine_memory_left = machine_memory_left(),
            .memory_kills = memory_kills()};
    add("pulse", told);
  } while (rests(stop, kBetweenLooks));
}

void Journal::add_step(const HostStep& step, std::span<const Draw> draws, double blind_error) {
  Json fields = HostStep{step.step,
                         shortened(step.seconds),
                         shortened(step.data_wait),
                         shortened(step.host_wait),
                         shortened(step.compiling),
                         step.memory};
  if (step.compiling == 0) fields.erase("compiling");
  fields["blind_error"] = shortened(blind_error);
  for (const Draw& draw : draws) fields["draws"].push_back({shortened(draw.timestep), shortened(draw.error)});
  add("step", std::move(fields));
}

void Journal::add_picture(const std::string& event, Thumbnail thumbnail, const EncodedPicture& picture) try {
  thumbnail.address = std::format("{}-{}-{}{}", event, thumbnail.step, thumbnail.number, picture.extension);
  Storage().write(folder_ / kPicturesFolder / thumbnail.address, picture.bytes, /*durable=*/false);
  add(event, thumbnail);
} catch (const Error& problem) {
  log::warn("The report will lack a picture. {}", problem.what());
}

void Journal::add_overlap(const Overlap& overlap) { add("overlap", overlap); }

void Journal::end(const Attempt::Ending& ending) {
  pulse_ = {};
  last_word_.reset();
  add("end", ending);
}

void Journal::add(const std::string& event, Json fields) {
  fields["event"] = event;
  fields["time"] = std::round(time_now() * 1000) / 1000;
  const std::string line = fields.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  const std::scoped_lock lock(mutex_);
  file_.clear();  // the disk may have room again
  if (file_ << line << std::flush || std::exchange(has_failed_, true)) return;
  log::warn("Cannot write the journal in {}, so `brume diagnose` and the report will have gaps.",
            folder_.string());
}

}  // namespace brume
