#include "formats/model_source.h"

#include <algorithm>

#include "base/error.h"
#include "formats/orbax/checkpoint.h"
#include "formats/single_file/reading.h"
#include "formats/tensor_file.h"
#include "formats/wan_folder.h"
#include "storage/postponement.h"

namespace brume {
namespace {

std::optional<StoredTensors> open_if_file(const ModelSource& source) {
  StoredTensors tensors;
  try {
    const std::optional<Path> file = fetch_named_file(source.name, source.access);
    if (!file) return std::nullopt;
    tensors = open_tensor_file(*file);
  } catch (const Postponed& file) {
    tensors = open_tensor_file(file);
  }
  tensors.where = source.name.substr(0, source.name.find('?'));
  return tensors;
}

// Many repositories hold nothing but single files, of which the user must choose one.
void refuse_loose_files(const ModelFolder& folder) {
  const std::vector<std::string> files = folder.list();
  const auto loose = std::ranges::find_if(
      files, [](const std::string& file) { return is_weight_file_name(file) && !file.contains('/'); });
  if (loose == files.end()) return;
  fail<InputError>("{} is not a diffusers model. To use one of its files, name it, as in {}.", folder.name(),
                   folder.describe(*loose));
}

}  // namespace

StoredModel open_model(const ModelSource& source) {
  if (const auto file = open_if_file(source)) return single_file::read_model(*file, source);
  const ModelFolder folder = ModelFolder::open(source.name, source.access);
  if (wan_folder::is_one(folder)) return wan_folder::read(folder);
  if (!folder.contains("model_index.json")) {
    if (const std::optional<Path> step = orbax::newest_step(Storage(), expand_tilde(source.name)))
      return orbax::read_model(*step, source);
    if (folder.contains("config.json")) {
      fail<InputError>(
          "{} has config.json but no model_index.json, so it is one part of a model, such as a VAE or a "
          "UNet. Name a whole model; `vae` and `unet_checkpoint` replace its parts.",
          folder.name());
    }
    refuse_loose_files(folder);
  }
  return read_model_folder(folder, source.prefers_flax);
}

StoredPart open_part(const ModelSource& source, const StoredModel& model, const std::string& which) {
  if (const auto file = open_if_file(source)) return single_file::read_part(*file, model, which);
  const ModelFolder folder = ModelFolder::open(source.name, source.access);
  if (wan_folder::is_one(folder)) return wan_folder::read(folder).part(which);
  if (folder.contains(which + "/config.json")) return read_part_folder(folder / which);
  if (folder.contains("config.json")) return read_part_folder(folder);
  if (const std::optional<Path> step = orbax::newest_step(Storage(), expand_tilde(source.name)))
    return orbax::read_part(*step, model, which);
  refuse_loose_files(folder);
  return read_part_folder(folder);  // which says what is missing
}

}  // namespace brume
