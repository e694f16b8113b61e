#include "formats/quantised_weights.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "formats/raw_bytes.h"

namespace brume {
namespace {

constexpr auto kMetadataKey = "_quantization_metadata";
constexpr Index kLongestDescription = 1 << 16;

constexpr auto kOtherQuantisations = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".bitsandbytes__nf4", "NF4 (bitsandbytes)"},
    {".bitsandbytes__fp4", "FP4 (bitsandbytes)"},
    {".SCB", "int8 (bitsandbytes)"},
    {".qweight", "packed integers (GPTQ, AWQ or SVDQuant)"},
    {".weight._data", "Quanto's types"},
    {".weight_scale_2", "NVFP4"},
});

std::string_view last_key(std::string_view name) { return name.substr(name.rfind('.') + 1); }

bool is_weight_scale(std::string_view name) {
  return last_key(name) == "scale_weight" || last_key(name) == "weight_scale";
}

// ComfyUI describes a layer as {"format": "float8_e4m3fn"}, or by that text alone.
void check_format(const Json& layer, const std::string& where) {
  const Json& format = layer.contains("format") ? layer.at("format") : layer;
  if (format != "float8_e4m3fn" && format != "float8_e5m2")
    refuse_quantisation(where, format.is_string() ? format.get<std::string>() : "an unnamed format");
}

void refuse_other_quantisations(const StoredTensors& stored) {
  for (const auto& [name, type] : stored.types) {
    for (const auto& [ending, kind] : kOtherQuantisations)
      if (name.ends_with(ending)) refuse_quantisation(stored.where, kind);
    if (last_key(name) != "comfy_quant") continue;
    if (type.bytes() > kLongestDescription) refuse_quantisation(stored.where, "an unnamed format");
    const Array text = stored.read(name);
    check_format(parse_json(as_chars(text.bytes()), std::format("Tensor {} of {}", name, stored.where)),
                 stored.where);
  }
  if (!stored.metadata.contains(kMetadataKey)) return;
  const Json described =
      parse_json(stored.metadata.at(kMetadataKey), std::format("The {} of {}", kMetadataKey, stored.where));
  if (described.contains("layers"))
    for (const Json& layer : described.at("layers")) check_format(layer, stored.where);
}

// `scales` has one number, or one for each row.
Array times(const Array& weight, const std::vector<float>& scales) {
  Array result = weight.to(DType::F32);
  if (weight.dtype() == DType::F32) result = Array::copy_of(weight.type(), weight.bytes());
  const std::size_t width = result.size() / scales.size();
  for (std::size_t row = 0; row < scales.size(); ++row)
    for (const float scale = scales[row]; float& value : result.values<float>().subspan(row * width, width))
      value *= scale;
  return result;
}

}  // namespace

bool describes_quantisation(std::string_view name) {
  constexpr auto kKeys =
      std::to_array<std::string_view>({"scaled_fp8", "comfy_quant", "scale_input", "input_scale"});
  return is_weight_scale(name) || std::ranges::contains(kKeys, last_key(name));
}

StoredTensors dequantised(StoredTensors stored) {
  refuse_other_quantisations(stored);
  const auto scale_of = std::make_shared<std::map<std::string, std::string>>();
  for (const auto& [name, type] : stored.types) {
    if (!is_weight_scale(name)) continue;
    const auto weight = stored.types.find(name.substr(0, name.rfind('.') + 1) + "weight");
    if (weight == stored.types.end())
      fail<InputError>("{} has the scale {:.200}, but not its weight.", stored.where, name);
    const auto& [dtype, shape] = weight->second;
    if (!is_float(dtype)) refuse_quantisation(stored.where, "scaled integers");
    const bool by_row = !shape.empty() && !type.shape.empty() && type.shape.front() == shape.front() &&
                        type.size() == shape.front() && type.size() > 0;
    if (type.size() != 1 && !by_row) refuse_quantisation(stored.where, "float8 with a scale for each block");
    (*scale_of)[weight->first] = name;
    weight->second.dtype = DType::F32;
  }
  std::erase_if(stored.types, [](const auto& entry) { return describes_quantisation(entry.first); });
  stored.metadata.erase(kMetadataKey);
  stored.read = [scale_of, read = stored.read](const std::string& name) {
    const auto scale = scale_of->find(name);
    return scale == scale_of->end() ? read(name) : times(read(name), read(scale->second).to_vector<float>());
  };
  return stored;
}

void refuse_quantisation(std::string_view where, std::string_view kind) {
  fail<InputError>(
      "{} is quantised as {:.80}, which Brume does not read. Use the model's float8 or unquantised weights.",
      where, kind);
}

}  // namespace brume
