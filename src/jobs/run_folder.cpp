#include "jobs/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <random>
#include <ranges>
#include <set>

#include "base/log.h"
#include "cluster/cluster.h"
#include "formats/orbax/checkpoint.h"
#include "jobs/provenance.h"
#include "monitor/metrics.h"
#include "monitor/report.h"
#include "storage/local_copies.h"
#include "storage/mirror.h"

namespace brume {
namespace {

namespace fs = std::filesystem;

constexpr auto kOwnerFile = ".owner";

// The names that are numbers, in order.
std::vector<Index> numbers_among(const std::set<std::string>& names) {
  std::vector<Index> found;
  for (const std::string& name : names) {
    Index steps = 0;
    std::from_chars(name.data(), name.data() + name.size(), steps);
    if (std::to_string(steps) == name) found.push_back(steps);
  }
  std::ranges::sort(found);
  return found;
}

// Of saves and removals that were cut short.
void remove_leavings(const Path& checkpoints) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(checkpoints, ignored))
    if (entry.path().filename().native().starts_with('.') && entry.path().extension() == ".partial")
      fs::remove_all(entry, ignored);
}

}  // namespace

RunFolder::RunFolder(const Options& options)
    : RunFolder(options.output_dir / options.run_name, Storage(options.hub_token())) {}

RunFolder::RunFolder(Path path, Storage storage)
    : path_(std::move(path)),
      storage_(std::move(storage)),
      local_(is_in_bucket() ? local_place("runs", path_.native()) : path_) {}

RunFolder::~RunFolder() = default;

Path RunFolder::log() const { return local_ / log_of_host(host_); }

void RunFolder::claim(Cluster& cluster) {
  const bool remote = is_in_bucket();
  host_ = cluster.rank();
  if (remote && host_ > 0) local_ = local_place("runs", std::format("{}\n{}", path_.native(), host_));
  if (cluster.leads() || remote) lock();
  if (cluster.leads()) {
    std::random_device entropy;
    owner_ = std::format("{:08x}{:08x}", entropy(), entropy());
    // A bucket has no lock that ends with its holder, so the last process to arrive is the one that may
    // write.
    if (remote) storage_.write(path_ / kOwnerFile, owner_);
  }
  owner_ = cluster.gather(owner_).front();
  if (remote) {
    for (const FileInfo& stale : storage_.list(local_)) storage_.remove(stale.address);
    const std::string shared =
        std::format(",config.yml,{},{},{},journal/pictures/*", kMetricsFile, kEventsFile, kReportFile);
    const std::string pattern =
        std::format("{{{},{}{}}}", log_of_host(host_), journal_of_host(host_), host_ > 0 ? "" : shared);
    mirror_ = std::make_unique<Mirror>(path_, local_, pattern, [this] { check_ownership(); });
    return;
  }
  if (cluster.leads()) {
    check_writable(checkpoint(0));  // which makes their folder
    remove_leavings(path_ / "checkpoints");
  }
  if (cluster.count() > 1) require_common_folder(cluster);
}

void RunFolder::lock() {
  std::error_code problem;
  fs::create_directories(local_ / "logs", problem);
  if (!problem) lock_.reset(std::fopen((local_ / ".lock").c_str(), "we"));
  if (!lock_) {
    fail<InputError>("Cannot write in {}: {}. Choose another {}.", local_.string(),
                     (problem ? problem : std::error_code(errno, std::generic_category())).message(),
                     is_in_bucket() ? "XDG_CACHE_HOME" : "output_dir");
  }
  if (flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK)
    fail<InputError>("Another process is training in {}. Stop it, or choose another run_name.",
                     path_.string());
  log::warn("The file system of {} has no locks, so nothing keeps a second process out of this run.",
            local_.string());
}

void RunFolder::require_common_folder(Cluster& cluster) const {
  const Path mark = path_ / "checkpoints" / std::format(".{}.partial", owner_);
  if (cluster.leads()) write_file(mark, "");
  cluster.barrier();
  if (!std::ifstream(mark))
    fail<InputError>(
        "Host {} does not see the first host's {}. Set output_dir to a shared file system or a gs:// bucket.",
        host_, path_.string());
  cluster.barrier();
  if (cluster.leads()) storage_.remove(mark);
}

void RunFolder::check_ownership() const {
  if (owner_.empty() || !is_in_bucket()) return;
  const std::optional<FileInfo> record = storage_.find(path_ / kOwnerFile);
  if (record && storage_.read(*record, 1 << 10) != owner_)
    fail("Another process has taken over {}, so this one saves nothing more. Give each run its own run_name.",
         path_.string());
}

void RunFolder::secure_records() const {
  check_ownership();
  if (mirror_) {
    mirror_->push();
    return;
  }
  for (const auto* name : {kMetricsFile, kEventsFile})
    if (is_file(local_ / name)) fsync(Descriptor(local_ / name, O_RDONLY).number());
}

void RunFolder::publish(const Path& address, const std::function<void(const Path&)>& make) const {
  if (host_ > 0) return;
  const auto make_and_catch_up = [&](const Path& place) {
    make(place);
    secure_records();
  };
  storage_.produce(address, make_and_catch_up, kProvenanceFile);
}

// Those with a file whose name ends in `holding`.
std::vector<Index> RunFolder::remote_checkpoints(const std::string& holding) const {
  std::set<std::string> names;
  for (const FileInfo& file : storage_.list(path_ / "checkpoints"))
    if (file.address.ends_with(holding)) names.insert(Path(file.address).parent_path().filename());
  return numbers_among(names);
}

std::vector<Index> RunFolder::checkpoints() const {
  if (is_in_bucket()) return remote_checkpoints(kProvenanceFile);
  std::set<std::string> names;
  std::error_code none_yet;
  for (const auto& entry : fs::directory_iterator(path_ / "checkpoints", none_yet))
    names.insert(entry.path().filename());
  return numbers_among(names);
}

std::optional<Path> RunFolder::maxdiffusions_checkpoint() const {
  return orbax::newest_step(storage_, path_ / "checkpoints");
}

void RunFolder::keep_checkpoints(Index count, std::optional<Index> also) const {
  const std::vector<Index> whole = checkpoints();
  const std::vector<Index> kept(std::from_range, whole | std::views::reverse | std::views::take(count));
  // In a bucket, also those whose upload or removal was cut short.
  for (const Index steps : is_in_bucket() ? remote_checkpoints("") : whole) {
    if (std::ranges::contains(kept, steps) || steps == also) continue;
    // It first stops being a checkpoint, in one step.
    if (is_in_bucket()) {
      storage_.remove(checkpoint(steps) / kProvenanceFile);
      storage_.remove(checkpoint(steps));
    } else {
      fs::rename(checkpoint(steps), unfinished_checkpoint(steps));
      storage_.remove(unfinished_checkpoint(steps));
    }
  }
}

Path RunFolder::unfinished_checkpoint(Index steps) const {
  return is_in_bucket() ? checkpoint(steps) : path_ / "checkpoints" / std::format(".{}.partial", steps);
}

void RunFolder::set_aside(Index steps) const {
  if (is_in_bucket()) {
    storage_.remove(checkpoint(steps) / kProvenanceFile);
    return;
  }
  const Path aside = checkpoint(steps).native() + ".damaged";
  storage_.remove(aside);
  fs::rename(checkpoint(steps), aside);
}

Path RunFolder::new_sample(const std::string& stem, const std::string& extension) const {
  const std::vector<FileInfo> taken = storage_.list(path_ / "samples");
  Path file = path_ / "samples" / (stem + extension);
  for (Index number = 2; std::ranges::binary_search(taken, file.native(), {}, &FileInfo::address); ++number)
    file.replace_filename(std::format("{}-{}{}", stem, number, extension));
  return file;
}

}  // namespace brume
