#include "formats/lora/offsets.h"

#include <array>
#include <ranges>

#include "formats/lora/factors.h"
#include "formats/single_file/contents.h"
#include "formats/single_file/names.h"

namespace brume::lora {
namespace {

// Under diffusers' names or those of Wan's makers, or else empty.
std::string tensor_offset_by(std::string name) {
  using Ending = std::pair<std::string_view, std::string_view>;
  for (const std::string_view prefix : {"model.", "diffusion_model.", "transformer."})
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  for (const auto& [ending, tensor] :
       {Ending{".diff", ".weight"}, {".diff_b", ".bias"}, {".diff_m", ".modulation"}})
    if (name.ends_with(ending)) return name.replace(name.size() - ending.size(), ending.size(), tensor);
  return "";
}

}  // namespace

std::map<std::string, Arrays> take_offsets(StoredTensors& file, const ModelShapes& model) {
  if (!model.contains("transformer") || !single_file::is_of_wan(model.at("transformer"))) return {};
  const TensorTypes& tensors = model.at("transformer");
  const auto recipes =
      single_file::translate_diffusers_names(single_file::Network::WanTransformer, tensors).recipes;
  Arrays offsets;
  for (const auto& [name, type] : TensorTypes(file.types)) {
    std::string target = tensor_offset_by(name);
    if (recipes.contains(target)) target = recipes.at(target).pieces.front();
    if (!tensors.contains(target) || tensors.at(target).size() != type.size() || offsets.contains(target))
      continue;
    offsets[target] = finite_copy(file.read(name).to(DType::F32), file, name);
    file.types.erase(name);
  }
  if (offsets.empty()) return {};
  return {{"transformer", offsets}};
}

std::function<StoredTensors()> with_offsets(std::function<StoredTensors()> tensors, Arrays offsets,
                                            double strength) {
  return [tensors = std::move(tensors), offsets = std::move(offsets), strength] {
    StoredTensors stored = tensors();
    for (const std::string& name : std::views::keys(offsets))
      if (stored.types.contains(name)) stored.types.at(name).dtype = DType::F32;
    stored.read = [offsets, strength, read = stored.read](const std::string& name) {
      if (!offsets.contains(name)) return read(name);
      const Array before = read(name).to(DType::F32);
      const Array after = Array::copy_of(before.type(), before.bytes());
      for (auto [value, offset] : std::views::zip(after.values<float>(), offsets.at(name).values<float>()))
        value += static_cast<float>(strength) * offset;
      return after;
    };
    return stored;
  };
}

}  // namespace brume::lora
