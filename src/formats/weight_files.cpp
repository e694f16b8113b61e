#include "formats/weight_files.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/json.h"

namespace brume {
namespace {

// In order of preference. Where both are present, diffusers takes shards and transformers the single file.
constexpr auto kNames = std::to_array<std::string_view>({
    "diffusion_pytorch_model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors",
    "model.safetensors",
    "model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors.index.fp16.json",
    "diffusion_pytorch_model.safetensors.fp16.index.json",
    "diffusion_pytorch_model.fp16.safetensors",
    "model.fp16.safetensors",
    "model.safetensors.index.fp16.json",
});

std::optional<std::string> find_weights(const ModelFolder& component) {
  for (const std::string_view name : kNames) {
    if (component.contains(name)) return std::string(name);
  }
  return std::nullopt;
}

[[noreturn]] void no_weights(const ModelFolder& component) {
  const std::string problem =
      std::format("{} has no weights: diffusion_pytorch_model.safetensors or model.safetensors is missing",
                  component.name());
  for (const std::string& file : component.list()) {
    if (file.contains('/')) continue;
    if (file.ends_with(".safetensors") && file.contains("-of-")) {
      fail<InputError>("{}, and so is the index (*.safetensors.index.json) of the shard {}. {}", problem,
                       file, component.advice());
    }
    if (file.ends_with(".safetensors"))
      fail<InputError>("{}. If {} is meant, give it that name.", problem, file);
    if (file.ends_with(".bin") || file.ends_with(".ckpt") || file.ends_with(".msgpack")) {
      fail<InputError>(
          "{}, and Brume does not read {}. Choose a revision that has safetensors files, or save the model "
          "again with diffusers.",
          problem, file);
    }
  }
  fail<InputError>("{}. {}", problem, component.advice());
}

// Tensor names to file names.
std::map<std::string, std::string> read_index(const ModelFolder& component, const std::string& index) {
  const std::string where = component.describe(index);
  const Json parsed = parse_json(component.read(index), where);
  const auto table = parsed.find("weight_map");
  if (table == parsed.end() || !table->is_object() || table->empty() ||
      !std::ranges::all_of(*table, &Json::is_string)) {
    fail<InputError>("{} has no weight_map from tensors to files. Copy or download it again.", where);
  }
  return *table;
}

}  // namespace

WeightFiles WeightFiles::open(const ModelFolder& component) {
  const std::optional<std::string> name = find_weights(component);
  if (!name) no_weights(component);
  WeightFiles weights;
  weights.description_ = component.describe(*name);
  if (name->ends_with(".json")) {
    weights.add_shards(component, *name);
  } else {
    weights.add_file(component, *name);
  }
  return weights;
}

bool WeightFiles::exist_in(const ModelFolder& component) { return find_weights(component).has_value(); }

void WeightFiles::add_file(const ModelFolder& component, const std::string& file) {
  const SafetensorsFile& added = files_.emplace_back(component.fetch(file));
  for (const auto& [name, type] : added.types()) {
    const auto [holder, is_new] = file_of_.emplace(name, files_.size() - 1);
    if (!is_new) {
      fail<InputError>("Tensor {} is in both {} and {}. Copy or download the shards again.", name,
                       files_[holder->second].path().string(), added.path().string());
    }
    types_.emplace(name, type);
  }
}

void WeightFiles::add_shards(const ModelFolder& component, const std::string& index) {
  const auto shard_of = read_index(component, index);
  const std::set<std::string> shards(std::from_range, std::views::values(shard_of));
  for (const std::string& shard : shards) {  // before gigabytes are downloaded
    if (!component.contains(shard)) {
      fail<InputError>("{} lists the shard {:?}, which is missing from that folder. {}", description_, shard,
                       component.advice());
    }
  }
  for (const std::string& shard : shards) add_file(component, shard);
  for (const auto& [name, shard] : shard_of) {
    if (!types_.contains(name)) {
      fail<InputError>("{} lacks the tensor {}, which {} puts there. Copy or download both again.",
                       component.describe(shard), name, index);
    }
  }
}

Array WeightFiles::read(const std::string& name) const {
  const auto holder = file_of_.find(name);
  if (holder == file_of_.end()) fail<InputError>("{} has no tensor named {}.", description_, name);
  return files_[holder->second].read(name);
}

}  // namespace brume
