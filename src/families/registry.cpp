#include <array>
#include <ranges>

#include "base/error.h"
#include "config/built_in.h"
#include "families/family.h"
#include "families/sd/stable_diffusion.h"

namespace brume {
namespace {

struct Entry {
  std::string_view pipeline;  // the _class_name of model_index.json
  std::unique_ptr<Family> (*open)(const ModelFolder&, const Options&, Purpose);
};

constexpr auto kFamilies = std::to_array<Entry>({
    {"StableDiffusionPipeline", open_stable_diffusion},
    {"FlaxStableDiffusionPipeline", open_stable_diffusion},
});

}  // namespace

ModelFolder open_pretrained(const Options& options) {
  constexpr std::string_view kBuiltIn = "builtin:";
  const std::string& name = options.pretrained_model_name_or_path;
  if (!name.starts_with(kBuiltIn))
    return ModelFolder::open(name,
                             {.revision = options.revision, .token = options.hf_access_token.value_or("")});
  auto files = built_in_files("models/" + name.substr(kBuiltIn.size()));
  if (!files.contains("model_index.json"))
    fail<InputError>("There is no model {}. Did you mean builtin:tiny-pixels?", name);
  return ModelFolder::in_memory(name, std::move(files));
}

std::unique_ptr<Family> open_family(const ModelFolder& folder, const Options& options, Purpose purpose) {
  const ModelConfig index(folder.read("model_index.json"), folder.describe("model_index.json"));
  const auto* entry = std::ranges::find(kFamilies, index.string("_class_name", ""), &Entry::pipeline);
  if (entry == kFamilies.end())
    index.refuse("_class_name",
                 std::format("Brume reads only {:n}", std::views::transform(kFamilies, &Entry::pipeline)));
  return entry->open(folder, options, purpose);
}

}  // namespace brume
