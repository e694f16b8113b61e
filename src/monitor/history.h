#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/options.h"
#include "storage/storage.h"

// All that a run has recorded of itself. Steps count from 0, and times are seconds since 1970.
namespace brume {

struct Point {
  Index step = 0;
  double value = 0;  // NaN if it was not finite
};

// One sample of one step.
struct Draw {
  Index step = 0;
  double timestep = 0;  // from 0 to 1000, for most models
  double error = 0;     // its mean squared error, before any weight. NaN if that was not finite.
};

// One host's view of one step. The times are parts of `seconds`.
struct HostStep {
  Index step = 0;
  double seconds = 0;
  double data_wait = 0;
  double host_wait = 0;
  double compiling = 0;
  Index memory = 0;  // the bytes of the process that are no file's
};

// A small picture in the run's folder: JPEG or PNG, or GIF for a clip.
struct Thumbnail {
  Index step = 0;       // that showed it to the model. For a preview, the steps done.
  Index number = 0;     // among those of its kind, or of a preview's prompt
  std::string address;  // for Storage
  std::string caption;  // as the model got it, or the prompt
  std::string source;   // of a sample
  bool shows_latents = false;
};

// A training sample that shows the same picture as one of the evaluation set.
struct Overlap {
  std::string trained;
  std::string evaluated;
};

// One process of one host, from its start to its end.
struct Attempt {
  struct Ending {
    int status = 0;       // as the program exits with
    std::string message;  // none if a signal left no time to save
  };
  // What tells a process from any other, and lets its machine say later what became of it.
  struct Identity {
    std::string machine;
    std::string boot;
    Index process = 0;
    Index start_ticks = 0;
  };

  Identity identity;
  double started = 0;
  double last_heard = 0;
  std::string phase;  // the last that it reported
  Index memory = 0;   // and its bytes then
  Index memory_limit = 0;
  Index machine_memory_left = 0;
  Index memory_kills = 0;  // by the machine's kernel, since it started
  std::optional<Ending> ending;
  std::vector<HostStep> steps;
};

struct History {
  enum class State : std::uint8_t {
    Running,
    Finished,
    Stopped,   // by a signal
    Failed,    // with an error
    Vanished,  // without a word
  };

  Path folder;                  // an address of `storage`
  Storage storage = Storage();  // NOLINT(readability-redundant-member-init): its constructor is explicit
  double read_at = 0;
  State state = State::Running;
  std::optional<Attempt::Ending> ending;  // the first host's, or else that of one whose error ended it

  Options options;
  std::string command;    // for a shell: it makes this run again, under another name
  std::string directory;  // where that must be typed
  std::string version;    // of Brume
  std::string model;      // "Stable Diffusion 1"
  std::string hardware;
  std::string data;   // "120 samples"
  Index samples = 0;  // 0 if that is not known
  Index batch = 0;    // in a step, on all hosts
  Index host_count = 1;
  Index trained_weights = 0;
  Index total_steps = 0;
  Index steps_done = 0;
  bool changes_task =
      false;  // the latest process resumed with other data or another loss. Earlier draws are then left out.

  std::map<std::string, std::vector<Point>> scalars;  // of metrics.jsonl: "learning/loss"
  std::vector<Draw> draws;                            // by step
  std::vector<Point> blind_errors;                    // of a model that always predicts zero
  std::vector<std::vector<Attempt>> hosts;            // by rank, each one's oldest first
  std::vector<Thumbnail> seen;                        // the first different samples
  std::vector<Thumbnail> previews;                    // by step and number
  std::vector<Overlap> overlaps;
  std::string last_error;  // in any host's log, if it is the last line
  Index newest_checkpoint = 0;
  std::map<Index, std::string> saves;  // the checkpoints and LoRAs that are there, by the steps done

  [[nodiscard]] const std::vector<Point>& series(const std::string& name) const;  // empty if there is none
};

// An InputError says that the folder is no run's. A record that was cut short gives what it has, and a very
// long one gives steps at even intervals. `records` may name a fresher copy of the folder's small files.
[[nodiscard]] History read_history(const Path& folder, const Storage& storage,
                                   const std::optional<Path>& records = {});

// What a host's process has left in the folder.
[[nodiscard]] std::string log_of_host(Index host);
[[nodiscard]] std::string journal_of_host(Index host);

[[nodiscard]] std::string describe_state(const History& history);  // "running, after 12 of 800 steps"

}  // namespace brume
