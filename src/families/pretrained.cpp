// The stored model that the options describe.
#include "base/error.h"
#include "config/built_in.h"
#include "config/values.h"
#include "families/family.h"
#include "formats/model_source.h"

namespace brume {
namespace {

StoredModel open_named(const Options& options) {
  constexpr std::string_view kBuiltIn = "builtin:";
  const std::string& name = options.pretrained_model_name_or_path;
  if (!name.starts_with(kBuiltIn))
    return open_model(
        {name, {options.revision, options.hub_token()}, options.base_model.value_or(""), !options.from_pt});
  auto files = built_in_files("models/" + name.substr(kBuiltIn.size()));
  if (!files.contains("model_index.json"))
    fail<InputError>("There is no model {}. Did you mean builtin:tiny-pixels?", name);
  return read_model_folder(ModelFolder::in_memory(name, std::move(files)));
}

}  // namespace

StoredModel open_pretrained(const Options& options) {
  return with_replacements(open_named(options), options);
}

StoredModel with_replacements(StoredModel model, const Options& options) {
  const auto replace = [&](const std::string& part, const std::string& name) {
    if (part != "vae" && !model.parts.contains(part))
      fail<InputError>("{} has no {} for {} to replace.", model.name, part, name);
    model.parts.insert_or_assign(part, open_part({name, {.token = options.hub_token()}}, model, part));
  };
  if (options.vae) replace("vae", *options.vae);
  if (options.unet_checkpoint)
    replace(model.parts.contains("transformer") ? "transformer" : "unet", *options.unet_checkpoint);
  if (options.text_encoder) replace("text_encoder", *options.text_encoder);
  if (options.text_encoder_2) replace("text_encoder_2", *options.text_encoder_2);
  const auto predict = [&](const std::string& type) {
    model.scheduler = model.scheduler.with("prediction_type", std::format("{:?}", type));
  };
  if (const std::optional<std::string>& file = options.lightning_ckpt) {
    replace("unet", Path(options.lightning_repo.value_or("")) / *file);
    if (file->contains("_x0")) predict("sample");  // as the one-step model does
  }
  if (options.prediction_type) predict(Codec<Options::Prediction>::write(*options.prediction_type));
  if (options.flow_shift) model.scheduler = FlowSchedule::with_shift(model.scheduler, *options.flow_shift);
  return model;
}

}  // namespace brume
