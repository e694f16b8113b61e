#include "jobs/run_folder.h"

#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/model_config.h"

namespace brume {
namespace {

namespace fs = std::filesystem;

constexpr Index kFormatVersion = 1;  // of checkpoints and of brume.json

}  // namespace

void RunFolder::claim() {
  std::error_code problem;
  fs::create_directories(path_ / "logs", problem);
  if (!problem) lock_.reset(std::fopen((path_ / ".lock").c_str(), "we"));
  if (!lock_) {
    fail<InputError>("Cannot write in {}: {}. Choose another output_dir.", path_.string(),
                     (problem ? problem : std::error_code(errno, std::generic_category())).message());
  }
  if (flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    fail<InputError>("Another process is training in {}. Stop it, or choose another run_name.",
                     path_.string());
}

std::vector<Index> RunFolder::checkpoints() const {
  std::vector<Index> found;
  std::error_code none_yet;
  for (const auto& entry : fs::directory_iterator(path_ / "checkpoints", none_yet)) {
    const std::string name = entry.path().filename();
    Index steps = 0;
    std::from_chars(name.data(), name.data() + name.size(), steps);
    if (std::to_string(steps) == name) found.push_back(steps);
  }
  std::ranges::sort(found);
  return found;
}

Path RunFolder::new_sample(const std::string& stem, const std::string& extension) const {
  Path file = path_ / "samples" / (stem + extension);
  for (Index number = 2; is_file(file); ++number)
    file.replace_filename(std::format("{}-{}{}", stem, number, extension));
  return file;
}

void Provenance::write(const Path& folder) const {
  std::error_code not_on_disk;
  const std::string model = fs::canonical(expand_tilde(options.pretrained_model_name_or_path), not_on_disk);
  write_json(folder / "brume.json", {{"format_version", kFormatVersion},
                                     {"steps", steps},
                                     {"samples", samples},
                                     {"batch", batch},
                                     {"model_folder", model}});
  write_file(folder / "brume.yml", to_yaml(options));
}

std::optional<Provenance> Provenance::read(const Path& folder) {
  constexpr ModelConfig::Range kCount{0, std::numeric_limits<Index>::max()};
  if (!is_file(folder / "brume.json")) return std::nullopt;
  const ModelConfig record = ModelConfig::read(folder / "brume.json");
  if (record.integer("format_version", kFormatVersion) > kFormatVersion)
    record.refuse("format_version", "this Brume is too old to read that. Update it");
  return Provenance{record.integer("steps", 0, kCount), record.integer("samples", 0, kCount),
                    record.integer("batch", 0, kCount), load_options(folder / "brume.yml"),
                    record.string("model_folder", "")};
}

std::string Provenance::pretrained_model() const {
  std::error_code moved;
  return fs::exists(model_folder, moved) ? model_folder : options.pretrained_model_name_or_path;
}

bool Provenance::started_from_model_of(const Options& other) const {
  std::error_code not_folders;
  return options.pretrained_model_name_or_path == other.pretrained_model_name_or_path ||
         fs::equivalent(model_folder, expand_tilde(other.pretrained_model_name_or_path), not_folders);
}

std::vector<std::string> Provenance::changes(const Provenance& other) const {
  std::vector<std::string> found;
  if (batch != other.batch)
    found.push_back(
        std::format("the batch had {} samples and now has {}, from per_device_batch_size and the devices",
                    batch, other.batch));
  for (const auto& [key, before, after] : training_changes(options, other.options)) {
    if (key == "per_device_batch_size") continue;  // only the whole batch counts
    if (key != "pretrained_model_name_or_path" || !started_from_model_of(other.options))
      found.push_back(std::format("{} was {} and is now {}", key, before, after));
  }
  return found;
}

}  // namespace brume
