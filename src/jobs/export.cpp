#include "jobs/export.h"

#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "config/lora_list.h"
#include "families/published_shapes.h"
#include "formats/lora/offsets.h"
#include "formats/model_source.h"
#include "formats/orbax/checkpoint.h"
#include "formats/precision.h"
#include "formats/single_file/contents.h"
#include "formats/single_file/writing.h"
#include "formats/tensor_file.h"
#include "jobs/trained_weights.h"

namespace brume {
namespace {

namespace fs = std::filesystem;

bool is_safetensors(const Path& path) { return path.extension() == ".safetensors"; }

bool is_lora_format(std::optional<ExportFormat> format) {
  return format == ExportFormat::Peft || format == ExportFormat::Kohya;
}

bool is_taken(const Path& path) {
  if (const Storage storage; is_remote(path.native()))
    return storage.find(path) || !storage.list(path).empty();
  std::error_code absent;
  return fs::exists(fs::symlink_status(path, absent));
}

void check_destination(const Path& path, std::optional<ExportFormat> format) {
  if (path.empty()) fail<InputError>("DEST is empty. Name a new folder or .safetensors file.");
  if (is_taken(path))
    fail<InputError>("{} exists, and nothing is replaced. Remove it, or choose another name.", path.string());
  if (!is_safetensors(path) && (format == ExportFormat::SingleFile || is_weight_file_name(path.string())))
    fail<InputError>("Files are written as safetensors, so {} must end in .safetensors.", path.string());
  if (is_safetensors(path) && (format == ExportFormat::Diffusers || format == ExportFormat::Original))
    fail<InputError>("--format {} writes a folder, but {} is a file's name.",
                     format == ExportFormat::Original ? "original" : "diffusers", path.string());
}

// Where the weights are, if the folder is a run or one of its results that is not a model by itself.
std::optional<Path> trained_folder(const Path& folder) {
  const Storage storage;
  if (storage.find(folder / "model_index.json")) return std::nullopt;
  if (Provenance::read(folder, storage)) return folder;
  const RunFolder run(folder, storage);
  if (run.maxdiffusions_checkpoint()) return std::nullopt;  // which open_model reads
  const std::optional<Path> newest = TrainedWeights::newest_in(run);
  if (!newest && storage.find(folder / "config.yml"))
    fail<InputError>("The run {} has saved no model or checkpoint to export.", folder.string());
  if (newest) log::info("Exporting {}.", newest->string());
  return newest;
}

// A model, a LoRA, or a LoRA with its base.
class ExportSource {
 public:
  explicit ExportSource(const ExportRequest& request) : name_(request.source), base_(request.base) {
    const std::optional<Path> file = fetch_named_file(name_);
    if (const auto folder = file ? std::nullopt : trained_folder(expand_tilde(name_))) {
      lora_ = run_.emplace(*folder).lora();
    } else if (file ? single_file::is_adapter(open_tensor_file(*file).types)
                    : is_lora_folder(ModelFolder::open(name_))) {
      lora_ = open_lora_file(name_);
    }
    if (!base_.empty() && !file && !lora_ && !orbax::newest_step(Storage(), expand_tilde(name_)))
      fail<InputError>(
          "--base is for a LoRA, a single file or MaxDiffusion's checkpoint, but {} is a whole model. Leave "
          "it out.",
          name_);
  }

  const std::optional<StoredTensors>& lora() const { return lora_; }
  bool has_model() const { return !lora_ || run_ || !base_.empty(); }

  // Without the LoRA. It must not outlive this object.
  StoredModel model() {
    if (!has_model()) fail<InputError>("{} is a LoRA. Name the model to merge it into with --base.", name_);
    if (lora_ && !base_.empty()) return open_model({base_});
    return run_ ? run_->model() : open_model({.name = name_, .base = base_});
  }

  // The other LoRAs that a run's own was trained on top of.
  std::string loras_below() const { return run_ ? run_->provenance().located().lora.value_or("") : ""; }

 private:
  std::string name_;
  std::string base_;
  std::optional<TrainedWeights> run_;
  std::optional<StoredTensors> lora_;
};

std::unique_ptr<Family> networks_of(const StoredModel& model) {
  return open_family(model, Options{}, Purpose::Sampling);
}

ModelShapes published_shapes_for(const StoredTensors& lora) {
  std::string problems;
  for (const auto& [family, shapes] : published_shapes()) {
    try {
      std::ignore = read_lora(lora, shapes);
      log::info("{} fits {}. If it is for another model, name that with --base.", lora.where, family);
      return shapes;
    } catch (const InputError& problem) {
      if (!problems.contains(problem.what())) problems += std::format("\nAs {}: {}", family, problem.what());
    }
  }
  fail<InputError>("{} fits no published model. If it is for one of other sizes, name that with --base.{}",
                   lora.where, problems);
}

void export_lora(ExportSource& source, const ExportRequest& request, const Path& destination) {
  if (!source.lora())
    fail<InputError>("{} is a model, not a LoRA. Its formats are diffusers and single-file.", request.source);
  if (!request.loras.empty())
    fail<InputError>("--lora merges into a model, so it needs --format diffusers or single-file.");
  const ModelShapes shapes =
      source.has_model() ? networks_of(source.model())->shapes() : published_shapes_for(*source.lora());
  const Lora lora = read_lora(*source.lora(), shapes);
  LoraLayout layout = LoraLayout::Everywhere;
  if (request.format) layout = request.format == ExportFormat::Peft ? LoraLayout::Peft : LoraLayout::Kohya;
  const auto write = [&](const Path& file) { write_lora(file, lora, layout, request.dtype, shapes); };
  const Storage storage;
  storage.check_writable(destination);
  storage.produce(destination, [&](const Path& local) {
    if (is_safetensors(destination)) {
      write(local);
    } else {
      write_folder(local, [&](const Path& folder) { write(folder / "pytorch_lora_weights.safetensors"); });
    }
  });
}

StoredPart all_in(DType dtype, const StoredPart& part) {
  return in_precision(part, [dtype](const std::string& /*name*/) { return dtype; });
}

// In float32, so that weights are rounded once however many LoRAs change them.
StoredModel with_loras(StoredModel model, const ExportSource& source, const ExportRequest& request,
                       const ModelShapes& shapes, bool as_file) {
  const auto merge = [&](StoredTensors stored, double strength) {
    for (const auto& [which, offsets] : lora::take_offsets(stored, shapes)) {
      auto& tensors = model.parts.at(which).tensors;
      tensors = lora::with_offsets(tensors, offsets, strength);
    }
    const Lora lora = read_lora(stored, shapes);
    for (const auto& [which, layers] : lora) {
      model.parts.at(which) = all_in(DType::F32, model.part(which));
      if (as_file && !single_file::is_written(which, model))
        log::warn("{} changes the {}, which this file leaves out. A folder would keep it.", stored.where,
                  which);
    }
    model = merged(model, lora, strength);
    log::info("Merging {} at a scale of {}.", stored.where, strength);
  };
  std::vector<std::string> lists = request.loras;
  lists.push_back(source.loras_below());
  for (const std::string& list : lists)
    for (const auto& [file, strength] : parse_lora_list(list)) merge(open_lora_file(file), strength);
  if (source.lora()) merge(*source.lora(), 1);
  return model;
}

// The part in `dtype`, but for its `precise` tensors. Without one it has the types of `original`, which is
// not opened before the part is.
StoredPart in_types(const StoredPart& part, const StoredPart& original, std::optional<DType> dtype,
                    const std::set<std::string>& precise) {
  return {part.config, [=, converts = dtype.has_value(), wanted = dtype.value_or(DType::F32)] {
            const auto choose = [=, types = original.tensors().types](const std::string& name) {
              if (!converts) return types.at(name).dtype;
              return precise.contains(name) ? DType::F32 : wanted;
            };
            return in_precision(part, choose).tensors();
          }};
}

// The few that are always held in float32, since they suffer from rounding.
std::set<std::string> precise_weights(const Family& networks, const std::string& part) {
  std::set<std::string> names;
  for (const Component& component : networks.components())
    for (const Parameter& weight : component.parameters.all())
      if (component.part == part && weight.spec.precise) names.insert(weight.name);
  return names;
}

StoredModel with_types(StoredModel model, const Family& networks, std::optional<DType> dtype,
                       ExportFormat format) {
  for (auto& [which, part] : model.parts) {
    PartExport planned{which, format, dtype, part.config};
    networks.adapt_export(planned);
    part.config = planned.config;
    part = in_types(part, networks.pretrained().part(which), planned.dtype, precise_weights(networks, which));
  }
  return model;
}

FolderLayout folder_layout_for(ExportFormat format, const Family& networks) {
  if (format != ExportFormat::Original) return {write_model_folder, "model_index.json"};
  if (const std::optional<FolderLayout> layout = networks.original_layout()) return *layout;
  fail<InputError>(
      "The makers of {} have no folder of their own for --format original to write. Their names for its "
      "weights are those of --format single-file.",
      networks.pretrained().name);
}

void export_model(ExportSource& source, const ExportRequest& request, const Path& destination) {
  const bool as_file = is_safetensors(destination);
  const ExportFormat format =
      request.format.value_or(as_file ? ExportFormat::SingleFile : ExportFormat::Diffusers);
  const StoredModel original = source.model();
  const std::unique_ptr<Family> networks = networks_of(original);
  const FolderLayout layout = folder_layout_for(format, *networks);
  const Storage storage;
  storage.check_writable(destination);
  const StoredModel changed = with_loras(original, source, request, networks->shapes(), as_file);
  const StoredModel model = with_types(changed, *networks, request.dtype, format);
  for (const Component& component : networks->components())  // which fetches the weights
    if (!as_file || single_file::is_written(component.part, model)) component.check();

  const auto write = [&](const Path& local) {
    if (as_file) {
      single_file::write_model(model, local);
    } else {
      write_folder(local, [&](const Path& folder) { layout.write(model, folder); });
    }
  };
  with_elapsed_time("Writing " + destination.string(),
                    [&] { storage.produce(destination, write, layout.last_file); });
}

}  // namespace

void export_weights(const ExportRequest& request) {
  Path destination = expand_tilde(request.destination);
  if (!destination.has_filename()) destination = destination.parent_path();  // "model/"
  check_destination(destination, request.format);
  ExportSource source(request);
  const bool stays_lora =
      !request.format && source.lora() && request.loras.empty() && is_safetensors(destination);
  if (stays_lora || is_lora_format(request.format)) {
    export_lora(source, request, destination);
  } else {
    export_model(source, request, destination);
  }
  log::info("Wrote {}.", destination.string());
}

}  // namespace brume
