#include "jobs/provenance.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "config/lora_list.h"

namespace brume {
namespace {

namespace fs = std::filesystem;

constexpr Index kProvenanceVersion = 1;  // of checkpoints and of brume.json
constexpr Index kLargestProvenance = 1 << 20;

Options with_weights_renamed(Options options, const std::function<std::string(const std::string&)>& rename) {
  options.pretrained_model_name_or_path = rename(options.pretrained_model_name_or_path);
  for (auto* name : {&options.base_model, &options.vae, &options.unet_checkpoint, &options.text_encoder,
                     &options.text_encoder_2, &options.lightning_repo, &options.lora_init})
    *name = name->transform(rename);
  std::vector<LoraChoice> loras = parse_lora_list(options.lora.value_or(""));
  for (LoraChoice& choice : loras) choice.file = rename(choice.file);
  if (options.lora) options.lora = write_lora_list(loras);
  return options;
}

// Another name for the same file is no change.
std::vector<OptionChange> real_changes(const Provenance& before, const Options& now) {
  std::vector<OptionChange> changes = training_changes(before.options, now);
  const auto moved = training_changes(before.located(), with_weights_renamed(now, place_of));
  std::erase_if(changes, [&](const OptionChange& change) {
    return !std::ranges::contains(moved, change.key, &OptionChange::key);
  });
  return changes;
}

}  // namespace

std::string place_of(const std::string& name) {
  if (is_remote(name)) return name.substr(0, name.find_last_not_of('/') + 1);
  std::error_code absent;
  const Path path = expand_tilde(name);
  if (!fs::exists(path, absent)) return name;
  // A file keeps its own name, which in the Hub's cache is a link to one without an extension.
  return fs::is_directory(path) ? fs::canonical(path)
                                : fs::canonical(fs::absolute(path).parent_path()) / path.filename();
}

void Provenance::write(const Path& folder) const {
  Json found = Json::object();
  with_weights_renamed(options, [&](const std::string& name) {
    found[name] = places.contains(name) ? places.at(name) : place_of(name);
    return name;
  });
  Json record{{"format_version", kProvenanceVersion},
              {"steps", steps},
              {"samples", samples},
              {"batch", batch},
              {"places", found}};
  if (failed_steps > 0) record["failed_steps"] = failed_steps;
  if (best)
    record.update({{"best_loss", best->loss},
                   {"best_steps", best->steps},
                   {"evaluations_since_best", best->evaluations_since}});
  write_json(folder / kProvenanceFile, record);
  write_file(folder / "brume.yml", to_yaml(options));
}

std::optional<Provenance> Provenance::read(const Path& folder, const Storage& storage) {
  const Path file = folder / kProvenanceFile;
  const std::optional<FileInfo> found = storage.find(file);
  if (!found) return std::nullopt;
  const Json record = parse_json(storage.read(*found, kLargestProvenance), file.string());
  const auto count = [&](const char* key) {
    const Json value = record.is_object() ? record.value(key, Json(0U)) : Json();
    if (!value.is_number_integer() || value.get<Index>() < 0)
      fail<InputError>("{} is damaged: its {} is not a count.", file.string(), key);
    return value.get<Index>();
  };
  if (const Index version = count("format_version"); version > kProvenanceVersion)
    fail<InputError>("{}: format_version is {}, but this Brume is too old to read that. Update it.",
                     file.string(), version);
  Provenance provenance{count("steps"), count("samples"), count("batch"),
                        load_options(storage.fetch(folder / "brume.yml"))};
  provenance.failed_steps = count("failed_steps");
  if (const Json loss = record.value("best_loss", Json()); loss.is_number())
    provenance.best = {loss, count("best_steps"), count("evaluations_since_best")};
  for (const Json places = record.value("places", Json()); const auto& [name, place] : places.items())
    if (place.is_string()) provenance.places[name] = place;
  if (const std::optional<FileInfo> position = storage.find(folder / kPositionFile))
    provenance.data_position = storage.read(*position, kLargestProvenance);
  return provenance;
}

Options Provenance::located() const {
  return with_weights_renamed(options, [&](const std::string& name) {
    std::error_code moved;
    return places.contains(name) && (is_remote(places.at(name)) || fs::exists(places.at(name), moved))
               ? places.at(name)
               : place_of(name);
  });
}

bool Provenance::kept(std::string_view key, const Options& now) const {
  return !std::ranges::contains(real_changes(*this, now), key, &OptionChange::key);
}

bool Provenance::has_same_task(const Provenance& now) const {
  const auto is_of_optimizer = [](const OptionChange& change) {
    return std::ranges::any_of(
        std::array{"learning_rate", "lr_schedule", "warmup", "adam", "max_grad_", "max_train_steps",
                   "num_train_epochs", "batch_size", "accumulation", "seed"},
        [&](const char* part) { return change.key.contains(part); });
  };
  return samples == now.samples && std::ranges::all_of(real_changes(*this, now.options), is_of_optimizer);
}

std::vector<std::string> Provenance::changes(const Provenance& now) const {
  std::vector<std::string> found;
  if (batch != now.batch)
    found.push_back(
        std::format("the batch had {} samples and now has {}, from per_device_batch_size and the devices",
                    batch, now.batch));
  for (const auto& [name, place] : now.places)
    if (places.contains(name) && Path(places.at(name)).filename() != Path(place).filename())
      found.push_back(
          std::format("pretrained_model_name_or_path was {} and is now {}", places.at(name), place));
  for (const auto& [key, before, after] : real_changes(*this, now.options)) {
    if (key == "per_device_batch_size") continue;  // only the whole batch counts
    found.push_back(std::format("{} was {} and is now {}", key, before, after));
  }
  return found;
}

}  // namespace brume
