#include "jobs/class_images.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "jobs/media_files.h"
#include "jobs/painter.h"
#include "jobs/run_folder.h"

namespace brume {

Path complete_class_images(Engine& engine, const Family& trained, const Options& options) {
  const RunFolder run(options);
  const Storage& storage = run.storage();
  const Path folder = options.class_data_dir.value_or(run.path() / "class_images");
  const std::vector<FileInfo> files = storage.list(folder, {options.instance_data_dir.value_or("")});
  const auto exists = [&](const Path& file) {
    return std::ranges::binary_search(files, file.native(), {}, &FileInfo::address);
  };
  const auto file = [&](Index number) { return folder / std::format("class-{:05}.png", number); };
  const Path record = folder / "drawn.json";
  const std::string prompt = options.class_prompt.value_or("");
  if (exists(record) && exists(file(0)) &&
      ModelConfig::read(storage.fetch(record)).string("prompt", prompt) != prompt)
    fail<InputError>(
        "The class pictures in {} were drawn for another class_prompt. Choose another class_data_dir, or "
        "delete {} to train on them all the same.",
        folder.string(), record.string());
  const Index present = std::ranges::count_if(files, [&](const FileInfo& one) {
    return has_image_extension(one.address) ||
           (trained.frames_per_latent() && has_video_extension(one.address));
  });

  // A picture's number gives its name and its noise, so a run that is stopped here goes on with the rest.
  std::vector<Index> numbers;
  for (Index number = 0; present + std::ssize(numbers) < options.num_class_images; ++number)
    if (!exists(file(number))) numbers.push_back(number);
  if (numbers.empty()) return folder;
  storage.check_writable(file(numbers[0]));
  storage.produce(record,
                  [&](const Path& local) { write_json(local, {{"format_version", 1}, {"prompt", prompt}}); });
  log::info("Drawing {} class pictures into {}", numbers.size(), folder.string());

  // What suits the previews of the subject has no place in its class.
  Options sampling = options;
  sampling.negative_prompt.clear();
  sampling.num_frames = 1;
  if (!trained.frames_per_latent()) sampling.height = sampling.width = std::nullopt;
  const std::unique_ptr<Family> family = open_family(trained.pretrained(), sampling, Purpose::Sampling);
  Painter painter(engine, *family, sampling);
  painter.paint({.count = std::ssize(numbers),
                 .prompt = [&](Index) -> const std::string& { return prompt; },
                 .noise = [&](Index i) { return painter.noise(numbers[i]); }},
                [&](Index i, const Array& latents) {
                  storage.produce(file(numbers[i]), [&](const Path& local) {
                    write_sample(local, painter.decode(latents), options.fps);
                  });
                });
  return folder;
}

}  // namespace brume
