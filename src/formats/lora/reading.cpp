#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "formats/lora.h"
#include "formats/lora/factors.h"
#include "formats/lora/names.h"
#include "formats/lora/peft_config.h"
#include "formats/lora/trained_scales.h"

namespace brume {
namespace lora {
namespace {

constexpr std::size_t kMostShown = 8;

// The names of one layer's tensors. Those that the file lacks are empty.
struct Names {
  std::string down;
  std::string up;
  std::string alpha;
};

struct Marker {
  std::string_view text;
  std::string Names::* role;
};

// What follows a layer's name. After PEFT's may come the name of an adapter.
constexpr auto kMarkers = std::to_array<Marker>({{".lora_A.", &Names::down},
                                                 {".lora_B.", &Names::up},
                                                 {".lora_down.", &Names::down},
                                                 {".lora_up.", &Names::up},
                                                 {".lora.down.", &Names::down},
                                                 {".lora.up.", &Names::up},
                                                 {"_lora.down.", &Names::down},
                                                 {"_lora.up.", &Names::up},
                                                 {".lora_linear_layer.down.", &Names::down},
                                                 {".lora_linear_layer.up.", &Names::up}});

constexpr auto kOtherAdapters = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".dora_scale", "DoRA"},
    {".lora_magnitude_vector", "DoRA"},
    {".hada_", "LoHa"},
    {".lokr_", "LoKr"},
    {".oft_", "OFT"},
    {".lora_mid.", "a Tucker decomposition"},
    {".diff_b", "a change to a bias"},
    {".lora_B.bias", "a change to a bias"},
    {".diff", "a change to a whole weight"},
});

void refuse_other_adapters(const StoredTensors& stored) {
  for (const auto& [marker, kind] : kOtherAdapters) {
    for (const auto& [name, type] : stored.types) {
      if (!name.contains(marker) || name.contains(".diffusion_model.")) continue;
      fail<InputError>(
          "{} is not a plain LoRA: its tensor {:.200} belongs to {}, which Brume does not apply. Merge it "
          "into its base model with the program that made it.",
          stored.where, name, kind);
    }
  }
}

// The layer's name in a tensor's, and what the tensor is to that layer.
std::optional<std::pair<std::string, std::string Names::*>> parse(const std::string& name) {
  if (name.ends_with(".alpha")) return {{name.substr(0, name.rfind('.')), &Names::alpha}};
  if (!name.ends_with(".weight")) return std::nullopt;
  for (const auto& [text, role] : kMarkers)
    if (const auto at = name.find(text); at != std::string::npos) return {{name.substr(0, at), role}};
  return std::nullopt;
}

void refuse_listed(const StoredTensors& stored, std::string_view what,
                   const std::vector<std::string>& items) {
  if (items.empty()) return;
  std::string list;
  for (std::size_t i = 0; i < std::min(items.size(), kMostShown); ++i)
    list += std::format("\n    {:.300}", items[i]);
  fail<InputError>(
      "{} does not fit this model. Check that it is a LoRA, and for which model it was made.\n  {} {}:{}{}",
      stored.where, items.size(), what, list, items.size() > kMostShown ? "\n    ..." : "");
}

std::map<std::string, Names> names_by_stem(const StoredTensors& stored, const Targets& targets) {
  std::map<std::string, Names> layers;
  std::vector<std::string> strangers;
  for (const auto& [name, type] : stored.types) {
    const auto parsed = parse(name);
    if (!parsed || targets.find(parsed->first) == nullptr) {
      strangers.push_back(name);
    } else if (const auto other = std::exchange(layers[parsed->first].*parsed->second, name);
               !other.empty()) {
      fail<InputError>("{} holds both {} and {}, which are the same factor.", stored.where, other, name);
    }
  }
  refuse_listed(stored, "tensors belong to no layer", strangers);
  if (layers.empty()) fail<InputError>("{} holds no tensors.", stored.where);
  for (const auto& [stem, names] : layers)
    if (names.down.empty() || names.up.empty())
      fail<InputError>("{} lacks one of the two factors of {}. Copy or download it again.", stored.where,
                       stem);
  return layers;
}

// The shape of the weight that a target's layers make together.
Shape weight_shape(const Target& target, const ModelShapes& model) {
  Shape shape;
  Index rows = 0;
  for (const std::string& layer : target.layers) {
    shape = model.at(target.part).at(layer + ".weight").shape;
    rows += shape.front();
  }
  shape.front() = rows;
  return shape;
}

// The shapes of `down` and `up` for a weight.
std::array<Shape, 2> factor_shapes(const Shape& weight, Index rank) {
  Shape down = weight;
  down.front() = rank;
  Shape up{weight.front(), rank};
  up.resize(weight.size(), 1);
  return {down, up};
}

// Linear layers and 1x1 convolutions stand in for each other.
bool fits(const TensorType& factor, Shape expected) {
  Shape actual = factor.shape;
  for (Shape* shape : {&actual, &expected})
    while (shape->size() > 2 && shape->back() == 1) shape->pop_back();
  return is_float(factor.dtype) && factor.size() > 0 && actual == expected;
}

Array read_finite(const StoredTensors& stored, const std::string& name) {
  return finite_copy(stored.read(name), stored, name);
}

double read_alpha(const StoredTensors& stored, const std::string& name) {
  if (stored.types.at(name).size() != 1)
    fail<InputError>("{}: tensor {} must be one number.", stored.where, name);
  return read_finite(stored, name).to_vector<double>().front();
}

void add(Lora& lora, const Target& target, LoraLayer layer, const ModelShapes& model,
         std::string_view where) {
  if (target.halves_swapped) layer = with_halves_swapped(std::move(layer));
  for (Index first = 0; const std::string& name : target.layers) {
    const Index rows = model.at(target.part).at(name + ".weight").shape.front();
    const std::optional<LoraLayer> piece = target.layers.size() == 1 ? layer : piece_of(layer, first, rows);
    if (piece && !lora[target.part].emplace(name, *piece).second)
      fail<InputError>("{} changes the layer {} of the {} twice, under two names.", where, name, target.part);
    first += rows;
  }
}

Lora read(const StoredTensors& stored, const ModelShapes& model) {
  refuse_other_adapters(stored);
  const Targets targets(model);
  PeftConfig config(stored);
  Lora lora;
  std::vector<std::string> misshapen;
  for (const auto& [stem, names] : names_by_stem(stored, targets)) {
    const Target& target = *targets.find(stem);
    const Shape weight = weight_shape(target, model);
    const TensorType& down = stored.types.at(names.down);
    const TensorType& up = stored.types.at(names.up);
    const Index rank = down.shape.empty() ? 0 : down.shape.front();
    const auto [down_shape, up_shape] = factor_shapes(weight, rank);
    if (!fits(down, down_shape) || !fits(up, up_shape)) {
      misshapen.push_back(std::format("{}: {} times {}, for a weight of {}", stem, to_string(up),
                                      to_string(down), to_string(weight)));
      continue;
    }
    const double scale = names.alpha.empty() ? config.scale(target.part, target.layers.front(), rank)
                                             : read_alpha(stored, names.alpha) / static_cast<double>(rank);
    add(lora, target,
        {read_finite(stored, names.down).reshape(down_shape), read_finite(stored, names.up).reshape(up_shape),
         scale},
        model, stored.where);
  }
  refuse_listed(stored, "layers have other sizes", misshapen);
  restore_trained_scales(lora, stored);
  return lora;
}

}  // namespace
}  // namespace lora

Lora read_lora(const StoredTensors& stored, const ModelShapes& model) { return lora::read(stored, model); }

}  // namespace brume
