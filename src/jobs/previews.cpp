#include "jobs/previews.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "base/safetensors.h"
#include "data/shape_scorer.h"
#include "jobs/media_files.h"
#include "jobs/similarity.h"

namespace brume {
namespace {

// A grid for each frame.
Array labelled_frames(std::span<const Array> clips, std::span<const std::string> labels, Extent extent) {
  std::vector<Array> grids;
  for (Index frame = 0; frame < extent.frames; ++frame) {
    std::vector<Array> cells;
    for (const Array& clip : clips)
      cells.push_back(clip.reshape({extent.frames, extent.size.height, extent.size.width, 3}).row(frame));
    grids.push_back(labelled_grid(cells, labels));
  }
  return stack(grids);
}

void score_shapes(std::span<const Array> pictures, std::span<const std::string> prompts) {
  Index right = 0;
  for (const auto& [picture, prompt] : std::views::zip(pictures, prompts))
    if (!prompt.empty() && describe_shape_picture(picture) == prompt) ++right;
  log::info("{} of {} samples show the shape and colour that were asked for.", right, pictures.size());
}

}  // namespace

Previews::Previews(Engine& engine, const Family& family, const Options& options)
    : options_(&options),
      prompts_(options.sample_prompts.empty() ? std::vector{options.prompt} : options.sample_prompts),
      painter_(engine, family, options) {}

void Previews::encode_prompts() {
  encoded_.clear();
  for (const auto prompts : std::span(prompts_) | std::views::chunk(painter_.batch_size()))
    encoded_.push_back(painter_.condition(prompts));
}

std::vector<Array> Previews::sample() {
  if (options_->train_text_encoder) encode_prompts();
  std::vector<Array> rows;
  for (const auto& [prompts, conditioning] :
       std::views::zip(std::span(prompts_) | std::views::chunk(painter_.batch_size()), encoded_)) {
    std::vector<Array> noise(prompts.size());
    for (Index i = 0; i < std::ssize(prompts); ++i) noise[i] = painter_.noise(std::ssize(rows) + i);
    const Array latents = painter_.sample(conditioning, stack(noise));
    for (Index i = 0; i < std::ssize(prompts); ++i) rows.push_back(latents.row(i));
  }
  return rows;
}

// The first drawing's latents are stored, since a resumed run no longer has the weights that made them.
void Previews::compare(const RunFolder& run, Index steps_done, const Array& latents,
                       std::span<const Array> pictures) {
  const Path file = run.path() / "samples/step-0.safetensors";
  if (steps_done == 0) {
    run.publish(file,
                [&](const Path& local) { write_safetensors(local, {{"latents", channels_first(latents)}}); });
    return;
  }
  const Array before = run.storage().find(file)
                           ? channels_last(SafetensorsFile(run.storage().fetch(file)).read("latents"))
                           : Array();
  if (before.type() != latents.type()) {
    log::warn("There is no SSIM to report: the run did not start with enable_ssim and these previews.");
    return;
  }
  double mean = 0;
  for (const auto& [i, picture] : std::views::enumerate(pictures))
    mean +=
        structural_similarity(painter_.decode(before.row(i)), picture) / static_cast<double>(pictures.size());
  log::info("SSIM of the previews against those before training: {:.4f}", mean);
}

void Previews::draw(const RunFolder& run, Index steps_done) {
  const std::vector<Array> latents = sample();
  std::vector<Array> pictures(latents.size());
  std::ranges::transform(latents, pictures.begin(), [&](const Array& one) { return painter_.decode(one); });
  const Extent extent = painter_.extent();
  const Path file = run.new_sample(std::format("step-{}", steps_done), extension_for(extent.frames));
  bool is_writer = false;  // of the hosts
  run.publish(file, [&](const Path& local) {
    write_sample(local, labelled_frames(pictures, prompts_, extent), options_->fps);
    is_writer = true;
  });
  if (is_writer) log::info("Drew {}", file.string());
  if (options_->dataset_type == Options::DatasetType::Shapes && pictures[0].shape().size() == 3)
    score_shapes(pictures, prompts_);
  if (options_->enable_ssim) compare(run, steps_done, stack(latents), pictures);
}

}  // namespace brume
