#include "formats/weight_files.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "formats/flax_names.h"
#include "formats/quantised_weights.h"
#include "formats/tensor_file.h"
#include "storage/postponement.h"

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
    "diffusion_pytorch_model.bin.index.json",
    "diffusion_pytorch_model.bin",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "diffusion_pytorch_model.bin.index.fp16.json",
    "diffusion_pytorch_model.bin.fp16.index.json",
    "diffusion_pytorch_model.fp16.bin",
    "pytorch_model.fp16.bin",
    "pytorch_model.bin.index.fp16.json",
    "diffusion_flax_model.msgpack",
    "diffusion_flax_model.msgpack.index.json",
    "flax_model.msgpack",
    "flax_model.msgpack.index.json",
});

std::optional<std::string> find_weights(const ModelFolder& component, bool only_flax = false) {
  for (const std::string_view name : kNames) {
    if ((!only_flax || name.contains("flax")) && component.contains(name)) return std::string(name);
  }
  return std::nullopt;
}

[[noreturn]] void no_weights(const ModelFolder& component) {
  const std::string problem =
      std::format("{} has no weights: diffusion_pytorch_model.safetensors or model.safetensors is missing",
                  component.name());
  for (const std::string& file : component.list()) {
    if (file.contains('/')) continue;
    if (file.ends_with(".gguf")) refuse_quantisation(component.describe(file), "GGUF");
    if (!is_weight_file_name(file)) continue;
    const std::string extension = Path(file).extension();
    if (file.contains("-of-")) {
      fail<InputError>("{}, and so is the index (*{}.index.json) of the shard {}. {}", problem, extension,
                       file, component.advice());
    }
    fail<InputError>("{}. If {} is meant, give it that name: its format is told from its contents.", problem,
                     file);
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

std::vector<std::shared_ptr<const StoredTensors>> open_all(const ModelFolder& component,
                                                           const std::set<std::string>& shards) {
  std::vector<std::shared_ptr<const StoredTensors>> files;
  std::exception_ptr unseen;  // which waits until the plan lists them all
  for (const std::string& shard : shards) {
    try {
      files.push_back(std::make_shared<const StoredTensors>(open_weight_file(component, shard)));
    } catch (const NotDownloaded&) {
      if (!unseen) unseen = std::current_exception();
    }
  }
  if (unseen) std::rethrow_exception(unseen);
  return files;
}

StoredTensors open_shards(const ModelFolder& component, const std::string& index) {
  const auto shard_of = read_index(component, index);
  const std::set<std::string> shards(std::from_range, std::views::values(shard_of));
  StoredTensors all{.where = component.describe(index)};
  for (const std::string& shard : shards) {  // before gigabytes are downloaded
    if (!component.contains(shard)) {
      fail<InputError>("{} lists the shard {:?}, which is missing from that folder. {}", all.where, shard,
                       component.advice());
    }
  }
  const auto holders = std::make_shared<std::map<std::string, std::shared_ptr<const StoredTensors>>>();
  for (const std::shared_ptr<const StoredTensors>& file : open_all(component, shards)) {
    for (const auto& [name, type] : file->types) {
      if (const auto [holder, is_new] = holders->emplace(name, file); !is_new) {
        fail<InputError>("Tensor {} is in both {} and {}. Copy or download the shards again.", name,
                         holder->second->where, file->where);
      }
      all.types.emplace(name, type);
    }
  }
  for (const auto& [name, shard] : shard_of) {
    if (!all.types.contains(index.contains(".msgpack") ? name_from_flax(name) : name) &&
        !describes_quantisation(name)) {
      fail<InputError>("{} lacks the tensor {}, which {} puts there. Copy or download both again.",
                       component.describe(shard), name, index);
    }
  }
  all.read = [holders](const std::string& name) { return holders->at(name)->read(name); };
  return all;
}

}  // namespace

StoredTensors open_weight_files(const ModelFolder& component, bool prefers_flax) {
  const auto name = find_weights(component, prefers_flax).or_else([&] { return find_weights(component); });
  if (!name) no_weights(component);
  if (name->ends_with(".json")) return open_shards(component, *name);
  return open_weight_file(component, *name);
}

StoredTensors open_weight_file(const ModelFolder& folder, const std::string& name) {
  StoredTensors tensors;
  try {
    tensors = open_tensor_file(folder.fetch(name));
  } catch (const Postponed& file) {
    tensors = open_tensor_file(file);
  }
  tensors.where = folder.describe(name);
  return tensors;
}

bool has_weight_files(const ModelFolder& component) { return find_weights(component).has_value(); }

std::function<StoredTensors()> opened_once(std::function<StoredTensors()> open) {
  return [open = std::move(open), opened = std::make_shared<std::optional<StoredTensors>>()] {
    if (!*opened) *opened = open();
    return **opened;
  };
}

}  // namespace brume
