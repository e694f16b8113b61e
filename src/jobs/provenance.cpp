#include "jobs/provenance.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/model_config.h"
#include "config/lora_list.h"

namespace brume {
namespace {

namespace fs = std::filesystem;

constexpr Index kFormatVersion = 1;  // of checkpoints and of brume.json

Options with_weights_renamed(Options options, const std::function<std::string(const std::string&)>& rename) {
  options.pretrained_model_name_or_path = rename(options.pretrained_model_name_or_path);
  for (auto* name : {&options.base_model, &options.vae, &options.unet_checkpoint, &options.lightning_repo,
                     &options.lora_init})
    *name = name->transform(rename);
  std::vector<LoraChoice> loras = parse_lora_list(options.lora.value_or(""));
  for (LoraChoice& choice : loras) choice.file = rename(choice.file);
  if (options.lora) options.lora = write_lora_list(loras);
  return options;
}

}  // namespace

std::string place_of(const std::string& name) {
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
    found[name] = place_of(name);
    return name;
  });
  write_json(folder / "brume.json", {{"format_version", kFormatVersion},
                                     {"steps", steps},
                                     {"samples", samples},
                                     {"batch", batch},
                                     {"places", found}});
  write_file(folder / "brume.yml", to_yaml(options));
}

std::optional<Provenance> Provenance::read(const Path& folder) {
  constexpr ModelConfig::Range kCount{0, std::numeric_limits<Index>::max()};
  if (!is_file(folder / "brume.json")) return std::nullopt;
  const ModelConfig record = ModelConfig::read(folder / "brume.json");
  if (record.integer("format_version", kFormatVersion) > kFormatVersion)
    record.refuse("format_version", "this Brume is too old to read that. Update it");
  Provenance provenance{record.integer("steps", 0, kCount), record.integer("samples", 0, kCount),
                        record.integer("batch", 0, kCount), load_options(folder / "brume.yml")};
  for (const Json places = read_json(folder / "brume.json")["places"];
       const auto& [name, place] : places.items())
    if (place.is_string()) provenance.places[name] = place;
  return provenance;
}

Options Provenance::located() const {
  return with_weights_renamed(options, [&](const std::string& name) {
    std::error_code moved;
    return places.contains(name) && fs::exists(places.at(name), moved) ? places.at(name) : place_of(name);
  });
}

bool Provenance::kept(std::string_view key, const Options& now) const {
  const auto is_same = [&](const Options& before, const Options& after) {
    return !std::ranges::contains(training_changes(before, after), key, &OptionChange::key);
  };
  return is_same(options, now) || is_same(located(), with_weights_renamed(now, place_of));
}

std::vector<std::string> Provenance::changes(const Provenance& now) const {
  std::vector<std::string> found;
  if (batch != now.batch)
    found.push_back(
        std::format("the batch had {} samples and now has {}, from per_device_batch_size and the devices",
                    batch, now.batch));
  for (const auto& [key, before, after] : training_changes(options, now.options)) {
    if (key == "per_device_batch_size") continue;  // only the whole batch counts
    if (!kept(key, now.options)) found.push_back(std::format("{} was {} and is now {}", key, before, after));
  }
  return found;
}

}  // namespace brume
