#include "formats/orbax/checkpoint.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "formats/orbax/weights.h"
#include "formats/single_file/reading.h"
#include "formats/single_file/sizes.h"
#include "formats/tensor_names.h"

namespace brume::orbax {
namespace {

constexpr std::string_view kCommitted = "commit_success.txt";
// Every checkpoint of Orbax has one of these, whatever its version and its model.
constexpr auto kMarks = std::to_array<std::string_view>(
    {kManifest, kCommitted, "_CHECKPOINT_METADATA", "_METADATA", "_sharding"});

// The items that hold weights, and the part that each is. The denoisers come first.
constexpr auto kItems = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"unet_state", "unet"},
     {"flux_state", "transformer"},
     {"wan_state", "transformer"},
     {"vae_state", "vae"},
     {"text_encoder_state", "text_encoder"},
     {"text_encoder_2_state", "text_encoder_2"}});
constexpr Index kDenoisers = 3;

std::map<std::string, StoredTensors> networks_in(const Storage& storage, const Path& step) {
  std::map<std::string, StoredTensors> networks;
  for (const auto& [item, part] : kItems) {
    const std::string folder = step / item;
    if (const std::vector<FileInfo> files = storage.list(folder); !files.empty())
      networks.emplace(part, open_weights(std::make_shared<const Database>(storage, folder, files)));
  }
  return networks;
}

// A setting of one of the items that are JSON, or else empty.
std::string recorded(const Storage& storage, const Path& item, std::string_view key) {
  const std::optional<FileInfo> file = storage.find(item / "metadata");
  return file ? ModelConfig(storage.read(*file, ModelConfig::kLargestFile), file->address).string(key, "")
              : "";
}

// What a checkpoint names may have been a folder on another machine, or have been withdrawn.
StoredModel base_of(const Storage& storage, const Path& step,
                    const std::map<std::string, StoredTensors>& networks, const ModelSource& source) {
  ModelSource named = source;
  named.base = recorded(storage, step / "tokenizer_config", "path");
  try {
    if (source.base.empty() && !named.base.empty()) return single_file::base_for(networks, named);
  } catch (const InputError& problem) {
    log::warn(
        "{} was trained from a model that cannot be opened, so the published one stands in; base_model "
        "(--base) names another. {}",
        step.string(), problem.what());
  }
  return single_file::base_for(networks, source);
}

// MaxDiffusion changes no model's architecture, and its own configurations are full of JAX's settings.
StoredPart part_like(const StoredPart& similar, const std::string& which, const StoredTensors& stored) {
  const auto tensors = [current = with_current_names(stored, similar.config)] { return current; };
  return {single_file::with_sizes_of(tensors(), which, similar.config), tensors};
}

}  // namespace

std::optional<Path> newest_step(const Storage& storage, const Path& folder) {
  std::vector<Path> steps;
  bool is_of_orbax = false;
  for (const FileInfo& file : storage.list(folder)) {
    is_of_orbax = is_of_orbax || std::ranges::contains(kMarks, Path(file.address).filename().native());
    const Path item = Path(file.address).parent_path();
    const bool is_denoiser = std::ranges::contains(kItems | std::views::take(kDenoisers) | std::views::keys,
                                                   item.filename().native());
    if (is_denoiser && Path(file.address).filename() == kManifest &&
        !item.native().contains(".orbax-checkpoint-tmp"))
      steps.push_back(item.parent_path());
  }
  if (steps.empty() && is_of_orbax)
    fail<InputError>(
        "{} holds Orbax's checkpoints, but none that Brume reads: a whole one of SD, SDXL, Flux or Wan 2.1, "
        "in OCDBT form. They are left as they are. Name another folder or run_name.",
        folder.string());
  if (steps.empty()) return std::nullopt;
  for (const Path& step : steps)
    if (step.parent_path() != steps.front().parent_path())
      fail<InputError>("{} holds the checkpoints of several runs. Name one, such as {}.", folder.string(),
                       step.string());
  // A bucket cannot rename a folder once it is whole, so Orbax marks it instead.
  const auto rank = [&](const Path& step) {
    return std::tuple(storage.find(step / kCommitted).has_value(), step.native().size(), step.native());
  };
  return std::ranges::max(steps, {}, rank);
}

StoredModel read_model(const Path& step, const ModelSource& source) {
  const Storage storage;
  const std::map<std::string, StoredTensors> networks = networks_in(storage, step);
  StoredModel model = base_of(storage, step, networks, source);
  log::info("Using the weights of MaxDiffusion's checkpoint {}, which has {:n}. The rest comes from {}.",
            step.string(), std::views::keys(networks), model.name);
  for (const auto& [which, stored] : networks)
    model.parts.at(which) = part_like(model.part(which), which, stored);
  model.name = step;
  if (const std::string type = recorded(storage, step / "scheduler_config", "prediction_type");
      !type.empty() && networks.contains("unet"))
    model.scheduler = model.scheduler.with("prediction_type", std::format("{:?}", type));
  return model;
}

StoredPart read_part(const Path& step, const StoredModel& model, const std::string& which) {
  const std::map<std::string, StoredTensors> networks = networks_in(Storage(), step);
  if (!networks.contains(which))
    fail<InputError>("{} has no {}, only {:n}.", step.string(), which, std::views::keys(networks));
  return part_like(model.part(which), which, networks.at(which));
}

}  // namespace brume::orbax
