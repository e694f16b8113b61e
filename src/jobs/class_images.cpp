#include "jobs/class_images.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "data/folder_listing.h"
#include "jobs/painter.h"
#include "jobs/run_folder.h"

namespace brume {

Path complete_class_images(Engine& engine, const StoredModel& model, const Options& options) {
  const Path folder = options.class_data_dir.value_or(RunFolder(options).path() / "class_images");
  const auto file = [&](Index number) { return folder / std::format("class-{:05}.png", number); };
  const Path record = folder / "drawn.json";
  const std::string prompt = options.class_prompt.value_or("");
  if (is_file(record) && is_file(file(0)) && ModelConfig::read(record).string("prompt", prompt) != prompt)
    fail<InputError>(
        "The class pictures in {} were drawn for another class_prompt. Choose another class_data_dir, or "
        "delete {} to train on them all the same.",
        folder.string(), record.string());
  Index present = 0;
  if (std::error_code absent; std::filesystem::exists(folder, absent))
    present = std::ranges::count_if(FolderListing(folder, {options.instance_data_dir.value_or("")}).files(),
                                    has_image_extension);

  // A picture's number gives its name and its noise, so a run that is stopped here goes on with the rest.
  std::vector<Index> numbers;
  for (Index number = 0; present + std::ssize(numbers) < options.num_class_images; ++number)
    if (!is_file(file(number))) numbers.push_back(number);
  if (numbers.empty()) return folder;
  check_writable(file(numbers[0]));
  write_json(record, {{"format_version", 1}, {"prompt", prompt}});
  log::info("Drawing {} class pictures into {}", numbers.size(), folder.string());

  // What suits the previews of the subject has no place in its class.
  Options sampling = options;
  sampling.negative_prompt.clear();
  sampling.height = sampling.width = std::nullopt;
  const std::unique_ptr<Family> family = open_family(model, sampling, Purpose::Sampling);
  Painter painter(engine, *family, sampling);
  painter.paint(
      prompt, std::ssize(numbers), [&](Index i) { return painter.noise(numbers[i]); },
      /*decodes=*/true,
      [&](Index i, const Array& latents) { write_image(file(numbers[i]), painter.decode(latents)); });
  return folder;
}

}  // namespace brume
