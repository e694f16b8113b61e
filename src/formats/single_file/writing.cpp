#include "formats/single_file/writing.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/safetensors.h"
#include "formats/single_file/contents.h"
#include "formats/single_file/layout.h"
#include "formats/single_file/tensors.h"
#include "formats/tensor_names.h"

namespace brume::single_file {
namespace {

// The tensors of the file, each with the means to get it.
struct Plan {
  TensorTypes types;
  std::map<std::string, std::function<Array()>> sources;

  void add(const std::string& name, const TensorType& type, std::function<Array()> source) {
    types[name] = type;
    sources[name] = std::move(source);
  }
  void add(const std::string& name, const Array& array) {
    add(name, array.type(), [array] { return array; });
  }
};

Array identity(Index width) {
  Array matrix(DType::F32, {width, width});
  for (Index i = 0; i < width; ++i) matrix.values<float>()[i * (width + 1)] = 1;
  return matrix;
}

// OpenCLIP's own class, which other programs load into, has weights that diffusers drops because they do not
// reach the image: a temperature, and in SD 2 a projection and a last layer.
void complete_open_clip(Plan& plan, const std::string& prefix, const StoredTensors& encoder, Kind kind) {
  const DType dtype = encoder.types.begin()->second.dtype;
  plan.add(prefix + "logit_scale", Array::scalar(std::log(100.0F)).to(dtype));
  if (kind != Kind::Sd2) return;
  if (!encoder.types.contains("text_projection"))
    plan.add(prefix + "text_projection", identity(extent_of(encoder, "ln_final.weight", 0)).to(dtype));
  const std::string last = std::format("transformer.resblocks.{}.", kSd2TextLayers - 1);
  const std::string unused = std::format("transformer.resblocks.{}.", kSd2TextLayers);
  for (const auto& [name, type] : encoder.types) {
    if (name.starts_with(unused)) {
      fail<InputError>(
          "{} has more than {} layers, which a single file of SD 2 cannot express. Write a folder.",
          encoder.where, kSd2TextLayers);
    }
    if (name.starts_with(last))
      plan.add(prefix + unused + name.substr(last.size()), type, plan.sources.at(prefix + name));
  }
}

StoredTensors translated(const Section& section, const StoredTensors& tensors) {
  const Translation translation = translate_diffusers_names(*section.network, tensors.types);
  if (!translation.strangers.empty()) {
    fail<InputError>("{} has {} tensors that a single file has no place for:{}", tensors.where,
                     translation.strangers.size(), listed(translation.strangers));
  }
  if (tensors.types.empty()) fail<InputError>("{} has no tensors.", tensors.where);
  return section.written_under_diffusers_names ? tensors : joined(tensors, translation);
}

void add_section(Plan& plan, const Section& section, const StoredTensors& tensors, Kind kind) {
  const std::string prefix(section.prefix);
  const auto shared = std::make_shared<const StoredTensors>(translated(section, tensors));
  for (const auto& [name, type] : shared->types)
    plan.add(prefix + name, type, [shared, name] { return shared->read(name); });
  if (section.network == Network::OpenClip && !section.written_under_diffusers_names)
    complete_open_clip(plan, prefix, *shared, kind);
}

}  // namespace

StoredTensors under_wan_names(const StoredModel& model, std::string_view part) {
  // Wan's networks alone are the last sections.
  const Section section = std::ranges::find_last(sections(), part, &Section::part).front();
  return renamed(translated(section, model.part(std::string(part)).tensors()),
                 [&](const std::string& name) { return std::string(section.prefix) + name; });
}

bool is_written(std::string_view part, const StoredModel& model) {
  return std::ranges::any_of(sections(), [&, kind = kind_of(model)](const Section& section) {
    return section.part == part && kind && std::ranges::contains(section.written_for, *kind);
  });
}

void write_model(const StoredModel& model, const Path& file) {
  const std::optional<Kind> kind = kind_of(model);
  if (!kind)
    model.index.refuse("_class_name", "only SD 1, SD 2, SDXL, Flux and Wan are written as single files");

  Plan plan;
  Metadata metadata = metadata_of(model);
  metadata["format"] = "pt";
  for (const Section& section : sections()) {
    if (!std::ranges::contains(section.written_for, *kind)) continue;
    const StoredPart& part = model.part(std::string(section.part));
    add_section(plan, section, part.tensors(), *kind);
    metadata[metadata_key(section.part)] = part.config.text();
  }
  const Array nothing(DType::F32, {0});
  if (model.scheduler.string(kVelocityMarker.key, "") == "v_prediction")
    plan.add(std::string(kVelocityMarker.tensor), nothing);
  if (model.scheduler.flag(kZeroSnrMarker.key, false)) plan.add(std::string(kZeroSnrMarker.tensor), nothing);

  if (!is_written("vae", model))
    log::info("A single file of {} is the transformer alone. The encoders and the VAE are left out.",
              name_of(*kind));
  write_safetensors(
      file, plan.types, [&](const std::string& name) { return plan.sources.at(name)(); }, metadata);
}

}  // namespace brume::single_file
