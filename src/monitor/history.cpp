#include "monitor/history.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <csignal>
#include <ranges>

#include "base/json.h"
#include "base/shell_word.h"
#include "monitor/growing_file.h"
#include "monitor/journal_format.h"
#include "monitor/metrics.h"
#include "monitor/state_name.h"
#include "monitor/vitals.h"

namespace brume {
namespace {

constexpr Index kMostParsed = Index{8} << 20;  // bytes of one kind of file
constexpr Index kPiece = Index{4} << 20;
constexpr double kLongestSilence = 180;  // seconds, for a pulse and then its way to a bucket

double number_in(const Json& value) { return value.is_null() ? std::nan("") : value.get<double>(); }

// What makes a step's line worth more than its neighbours.
bool stands_out(std::string_view line) {
  return line.contains("null") || line.contains("eval_loss") || line.contains("\"compiling\":");
}

// Lines that are damaged, as the last may be, are passed over. Of the lines of steps, one in `stride` is
// read.
void read_lines(const Storage& storage, const FileInfo& file, Index stride,
                const std::function<void(const Json&)>& take) {
  std::string text;
  for (Index offset = 0, steps = 0; offset < file.size; offset += kPiece) {
    text += read_growing(storage, file, offset, std::min(kPiece, file.size - offset));
    const std::size_t whole = text.rfind('\n') + 1;
    for (const auto part : std::string_view(text).substr(0, whole) | std::views::split('\n')) {
      const std::string_view line(part);
      const bool is_step = line.contains(R"("event":"step")") || line.contains("\"learning/loss\"");
      const bool is_last =
          offset + kPiece >= file.size && line.data() + line.size() + 1 == text.data() + whole;
      if (line.empty() || (is_step && steps++ % stride != 0 && !is_last && !stands_out(line))) continue;
      try {
        take(parse_json(line, file.address));
      } catch (const Json::exception&) {
        continue;
      } catch (const InputError&) {
        continue;
      }
    }
    text.erase(0, std::ssize(text) > 2 * kPiece ? text.size() : whole);
  }
}

// Adds one host's events to a history.
class JournalReader {
 public:
  JournalReader(History& history, Path records)
      : history_(&history), records_(std::move(records)), leads_(history.hosts.empty()) {
    history.hosts.emplace_back();
  }

  void operator()(const Json& entry) {
    const std::string event = entry.at("event");
    if (event == "start") start(entry);
    if (history_->hosts.back().empty()) return;
    Attempt& attempt = history_->hosts.back().back();
    attempt.last_heard = entry.value("time", attempt.last_heard);
    if (event == "pulse") entry.get_to(attempt);
    if (event == "end") attempt.ending = entry.get<Attempt::Ending>();
    if (event == "step") add_step(attempt, entry);
    if (event == "seen" || event == "preview")
      add_picture(event == "seen" ? history_->seen : history_->previews, entry);
    if (event == "overlap") history_->overlaps.push_back(entry);
  }

 private:
  // What an earlier process did after its last checkpoint is done again.
  void start(const Json& entry) {
    if (entry.at("format_version") > kJournalVersion)
      fail("A newer version of Brume wrote the journal of {}. Update Brume to read it.",
           history_->folder.string());
    history_->hosts.back().push_back({.identity = entry.at("identity"), .started = entry.at("time")});
    if (!leads_) return;
    entry.at("run").get_to(*history_);
    const auto is_undone = [&](const auto& item) {
      return item.step >= history_->steps_done || history_->changes_task;
    };
    std::erase_if(history_->draws, is_undone);
    std::erase_if(history_->blind_errors, is_undone);
    std::erase_if(history_->previews, [&](const Thumbnail& preview) {
      return preview.step > history_->steps_done || history_->steps_done == 0;
    });
    if (history_->steps_done > 0) return;
    history_->seen.clear();
    history_->overlaps.clear();
  }

  void add_step(Attempt& attempt, const Json& entry) {
    const double blind_error = number_in(entry.at("blind_error"));
    const HostStep& step = attempt.steps.emplace_back(entry.get<HostStep>());
    attempt.phase = std::format("step {}", step.step + 1);
    attempt.memory = step.memory;
    if (!leads_) return;
    history_->steps_done = step.step + 1;
    history_->blind_errors.emplace_back(step.step, blind_error);
    for (const Json& draw : entry.value("draws", Json::array()))
      history_->draws.emplace_back(step.step, draw.at(0), number_in(draw.at(1)));
  }

  void add_picture(std::vector<Thumbnail>& pictures, Thumbnail picture) const {
    picture.address = records_ / kPicturesFolder / Path(picture.address).filename();  // and nowhere else
    const auto place = [](const Thumbnail& one) { return std::pair(one.step, one.number); };
    const auto same = std::ranges::equal_range(pictures, place(picture), {}, place);
    pictures.insert(pictures.erase(same.begin(), same.end()), std::move(picture));
  }

  History* history_;
  Path records_;
  bool leads_;
};

void read_journals(History& history, const Path& records) {
  std::vector<FileInfo> files;
  while (const std::optional<FileInfo> file =
             history.storage.find(records / journal_of_host(std::ssize(files))))
    files.push_back(*file);
  for (const FileInfo& file : files) {
    // Every host's steps are thinned alike, and all but the first's more, since only their times are of use.
    const Index readers = &file == &files.front() ? 1 : std::ssize(files);
    read_lines(history.storage, file, 1 + (files.front().size * readers / kMostParsed),
               JournalReader(history, records));
  }
  history.hosts.erase(std::ranges::find_if(history.hosts, &std::vector<Attempt>::empty), history.hosts.end());
  history.hosts.resize(
      std::clamp<Index>(history.host_count, 0, std::ssize(history.hosts)));  // it may have had more
}

void read_metrics(History& history, const FileInfo& file) {
  Index next = 0;
  read_lines(history.storage, file, 1 + (file.size / kMostParsed), [&](const Json& entry) {
    const Index step = entry.at("step");
    if (step < next || step == std::numeric_limits<Index>::max()) return;
    next = step + 1;
    for (const auto& [name, value] : entry.items())
      if (name != "step") history.scalars[name].emplace_back(step, number_in(value));
  });
  if (!history.hosts.empty()) return;
  if (next == 0)
    fail<InputError>("{} has no step's line as Brume writes them, and the run has no journal.", file.address);
  history.steps_done = next;
}

// Files are named checkpoints/12/brume.json and loras/step-12.safetensors.
void find_saves(History& history) {
  const auto add = [&](std::string_view number, const Path& place) {
    if (Index steps = 0;
        std::from_chars(number.begin(), number.end(), steps).ptr == number.end() && steps > 0)
      history.saves[steps] = place;
  };
  for (const FileInfo& file : history.storage.list(history.folder / "checkpoints"))
    if (const Path folder = Path(file.address).parent_path(); file.address.ends_with("/brume.json"))
      add(folder.filename().native(), folder);
  if (!history.saves.empty()) history.newest_checkpoint = history.saves.rbegin()->first;
  for (const FileInfo& file : history.storage.list(history.folder / "loras"))
    if (const std::string stem = Path(file.address).stem(); stem.starts_with("step-"))
      add(stem.substr(stem.find('-') + 1), file.address);
}

// The others leave at once when a host fails, and their launcher may signal them.
std::optional<Attempt::Ending> ending_of(const History& history) {
  std::optional<Attempt::Ending> ending;
  for (const std::vector<Attempt>& host : history.hosts) {
    const std::optional<Attempt::Ending>& own = host.back().ending;
    const bool is_first = &host == history.hosts.data();
    const bool is_fault = own && own->status != 0 && own->status != 128 + SIGTERM &&
                          host.back().last_heard + kLongestSilence > history.hosts[0].back().started;
    if (is_first || (is_fault && (!ending || (ending->status == 128 + SIGTERM && ending->message.empty()))))
      ending = own;
  }
  return ending;
}

History::State state_of(const History& history) {
  using enum History::State;
  if (history.hosts.empty())
    return history.storage.list(history.folder / "model").empty() ? Vanished : Finished;
  const Attempt& attempt = history.hosts[0].back();
  if (const std::optional<Attempt::Ending>& ending = history.ending) {
    if (ending->status == 0) return Finished;
    return std::ranges::contains(std::array{SIGINT, SIGTERM, SIGHUP}, ending->status - 128) ? Stopped
                                                                                            : Failed;
  }
  return is_alive(attempt.identity).value_or(history.read_at - attempt.last_heard < kLongestSilence)
             ? Running
             : Vanished;
}

// A host whose peer has died says so as its last line, and exits at once.
std::string last_error(const History& history, const Path& records) {
  constexpr std::string_view kMark = " error: ";
  for (Index host = 0; host < std::ssize(history.hosts); ++host) {
    const std::optional<FileInfo> log = history.storage.find(records / log_of_host(host));
    if (!log) continue;
    const Index count = std::min<Index>(log->size, 4096);
    std::string end = read_growing(history.storage, *log, log->size - count, count);
    if (end.ends_with('\n')) end.pop_back();
    if (const std::size_t at = end.find(kMark, end.rfind('\n') + 1); at != std::string::npos)
      return end.substr(at + kMark.size());
  }
  return {};
}

std::string command_for(const History& history) {
  const Options& options = history.options;
  const Path folder =
      is_remote(history.folder.native()) ? history.folder : std::filesystem::absolute(history.folder);
  std::string command = std::format("brume train {} {}", shell_word(folder / "config.yml"),
                                    shell_word(std::format("run_name={}-again", options.run_name)));
  // These lie outside the run's folder, and would be replaced.
  if (options.metrics_file) command += " metrics_file=null";
  if (options.dump_dir) command += " dump_dir=null";
  return command;
}

}  // namespace

std::string log_of_host(Index host) { return std::format("logs/host-{}.log", host); }
std::string journal_of_host(Index host) { return std::format("journal/host-{}.jsonl", host); }

const std::vector<Point>& History::series(const std::string& name) const {
  static const std::vector<Point> none;
  const auto found = scalars.find(name);
  return found == scalars.end() ? none : found->second;
}

History read_history(const Path& folder, const Storage& storage, const std::optional<Path>& records) {
  const Path from = records.value_or(folder);
  History history{.folder = folder, .storage = storage, .read_at = time_now()};
  read_journals(history, from);
  const std::optional<FileInfo> metrics = storage.find(from / kMetricsFile);
  if (!metrics && history.hosts.empty())
    fail<InputError>(
        "{} is not the folder of a run that has begun: it has no {}. Name one like runs/RUN_NAME.",
        folder.string(), kMetricsFile);
  if (metrics) read_metrics(history, *metrics);
  history.options.run_name = (folder / "").parent_path().filename();
  if (const std::optional<FileInfo> config = storage.find(from / "config.yml")) {
    history.options = load_options(storage.fetch(*config));
    history.command = command_for(history);
  }
  if (history.hosts.empty())
    history.total_steps = history.options.max_train_steps.value_or(history.steps_done);
  find_saves(history);
  history.ending = ending_of(history);
  history.state = state_of(history);
  if (history.state != History::State::Running) history.last_error = last_error(history, from);
  return history;
}

std::string describe_state(const History& history) {
  return std::format("{}, after {} of {} steps", name_of(history.state), history.steps_done,
                     history.total_steps);
}

}  // namespace brume
