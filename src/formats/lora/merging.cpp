#include "base/error.h"
#include "formats/lora.h"
#include "formats/lora/factors.h"

namespace brume {
namespace {

Array with_change(const Array& weight, const LoraLayer& layer, double strength) {
  const Index rank = lora::rank_of(layer);
  const Index rows = weight.shape().front();
  const Index width = weight.size() / rows;
  const std::vector<float> down = layer.down.to_vector<float>();  // [rank, width]
  const std::vector<float> up = layer.up.to_vector<float>();      // [rows, rank]
  const auto scale = static_cast<float>(strength * layer.scale);
  const Array wide = weight.to(DType::F32);
  const Array result(DType::F32, weight.shape());
  const float* before = wide.values<float>().data();
  float* after = result.values<float>().data();
#pragma omp parallel for
  for (Index row = 0; row < rows; ++row) {
    float* out = after + row * width;
    // The change is summed by itself, so that the larger weight rounds it only once.
    for (Index r = 0; r < rank; ++r) {
      const float factor = up[row * rank + r];
      const float* in = down.data() + r * width;
#pragma omp simd
      for (Index i = 0; i < width; ++i) out[i] += factor * in[i];
    }
#pragma omp simd
    for (Index i = 0; i < width; ++i) out[i] = before[row * width + i] + scale * out[i];
  }
  return result.to(weight.dtype());
}

bool fits(const LoraLayer& layer, const TensorType& weight) {
  const Index rank = lora::rank_of(layer);
  return weight.shape.size() >= 2 && weight.size() > 0 && layer.up.size() == weight.shape.front() * rank &&
         layer.down.size() == rank * (weight.size() / weight.shape.front());
}

StoredTensors with_changes(StoredTensors stored, const std::map<std::string, LoraLayer>& layers,
                           double strength) {
  const auto by_weight = std::make_shared<std::map<std::string, LoraLayer>>();
  for (const auto& [name, layer] : layers) {
    const auto weight = stored.types.find(name + ".weight");
    if (weight == stored.types.end() || !fits(layer, weight->second))
      fail<InputError>("{} has no layer {} of the size that the LoRA changes.", stored.where, name);
    by_weight->emplace(weight->first, layer);
  }
  stored.read = [by_weight, strength, read = stored.read](const std::string& name) {
    const auto layer = by_weight->find(name);
    return layer == by_weight->end() ? read(name) : with_change(read(name), layer->second, strength);
  };
  return stored;
}

}  // namespace

StoredModel merged(StoredModel model, const Lora& lora, double strength) {
  for (const auto& [part, layers] : lora) {
    const auto unchanged = model.part(part).tensors;
    model.parts.at(part).tensors = [=] { return with_changes(unchanged(), layers, strength); };
  }
  return model;
}

}  // namespace brume
