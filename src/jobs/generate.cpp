#include "base/digest.h"
#include "base/error.h"
#include "base/finite.h"
#include "base/log.h"
#include "base/phase.h"
#include "base/quiet.h"
#include "base/safetensors.h"
#include "cluster/cluster.h"
#include "jobs/agreement.h"
#include "jobs/encoders.h"
#include "jobs/given_size.h"
#include "jobs/hardware.h"
#include "jobs/jobs.h"
#include "jobs/media_files.h"
#include "jobs/memory_plan.h"
#include "jobs/painter.h"
#include "jobs/pass_log.h"
#include "jobs/prompts.h"
#include "jobs/sampling_model.h"

namespace brume {
namespace {

// `shape` is that of one picture's latents. Unless the options give a size, the file's own is used.
std::vector<Array> read_initial_latents(const Options& options, const Shape& shape) {
  const Path& file = *options.initial_latents;
  const Array stored = SafetensorsFile(Storage(options.hub_token()).fetch(file)).read("latents");
  const bool fits =
      stored.shape().size() == shape.size() + 1 && stored.size() > 0 && is_float(stored.dtype());
  const Array latents = fits ? channels_last(stored).to(DType::F32) : Array();
  const bool sized = gives_size(options) || options.given("num_frames");
  if (!fits || latents.shape().back() != shape.back() || (sized && latents.row(0).shape() != shape)) {
    fail<InputError>("The latents in {} are {}, but these options need floats of [pictures, {}, {:n}].",
                     file.string(), to_string(stored.type()), shape.back(),
                     Shape(shape.begin(), shape.end() - 1));
  }
  if (!is_finite(latents)) fail<InputError>("The latents in {} hold NaN or infinity.", file.string());
  if (options.num_images.value_or(stored.shape()[0]) != stored.shape()[0])
    fail<InputError>("num_images is {}, but {} holds {} latents.", *options.num_images, file.string(),
                     stored.shape()[0]);
  std::vector<Array> rows(stored.shape()[0]);
  for (Index i = 0; i < std::ssize(rows); ++i) rows[i] = latents.row(i);
  return rows;
}

std::vector<Array> starting_noise(const Options& options, const Painter& painter) {
  if (options.initial_latents) return read_initial_latents(options, painter.noise(0).shape());
  const Index count = options.num_images.value_or(
      options.given("per_device_batch_size") && !options.prompt_file ? painter.batch_size() : 1);
  std::vector<Array> noise(count);
  for (Index i = 0; i < count; ++i) noise[i] = painter.noise(i);
  return noise;
}

Path picture_file(const Options& options, Index frames, Index number, Index count) {
  if (!options.output)
    return RunFolder(options).new_sample(frames > 1 ? "video" : "image", extension_for(frames));
  if (count == 1) return *options.output;
  return options.output->parent_path() / std::format("{}-{}{}", options.output->stem().string(), number,
                                                     options.output->extension().string());
}

void warn_of_long_prompts(const Family& family, const std::vector<std::string>& prompts,
                          const Options& options) {
  const auto warn_if_long = [&](std::string_view name, const std::string& text) {
    if (family.truncates(text))
      log::warn("The {} is too long for the text encoder, which sees only its start.", name);
  };
  for (const std::string& prompt : prompts)
    warn_if_long(options.prompt_file ? std::format("prompt that begins {:?}", std::format("{:.40}", prompt))
                                     : "prompt",
                 prompt);
  warn_if_long("negative_prompt", options.negative_prompt);
}

// All hosts of a mesh sample and decode, and the first writes the files.
std::vector<Path> generate_on(Engine& engine, Index room, bool writes, const Options& asked,
                              const std::vector<std::string>& prompts) {
  const bool decodes = !asked.output || asked.output->extension() != ".safetensors";
  if (asked.given("sample_prompts") && !asked.sample_prompts.empty() && !asked.given("prompt") &&
      !asked.prompt_file)
    log::warn("sample_prompts is for previews during training. Set prompt to say what to draw.");
  const PassLog passes(writes ? asked.metrics_file : std::nullopt);
  enter_phase("opening the model");
  const SamplingModel model(asked);
  const Options options = model.with_trained_size(asked);
  stream_denoiser_if_crowded(engine, model.family(), room);
  Painter painter(engine, model.family(), options);
  const std::vector<Array> noise = starting_noise(options, painter);
  painter.resize(model.family().extent_of(noise.front().shape()));
  const Index frames = painter.extent().frames;
  if (decodes && options.output) check_sample_name(*options.output, frames);
  const Index each = std::ssize(noise);
  const Index count = each * std::ssize(prompts);
  warn_of_long_prompts(model.family(), prompts, options);
  const Storage storage;
  if (writes) storage.check_writable(picture_file(options, frames, 0, count));
  for (const Component& component : model.family().components())
    if (component.role == Role::Denoiser || component.role == Role::TextEncoder) component.check();
  const ImageSize size = painter.extent().size;
  log::info("Drawing at {} x {} pixels{}", size.width, size.height,
            frames > 1 ? std::format(", {} frames at {:g} fps", frames, options.fps) : "");

  std::vector<Path> files;
  std::vector<Array> undecoded;
  const auto receive = [&](Index number, const Array& latents) {
    if (decodes) {
      const Array pixels = painter.decode(latents);
      if (!writes) return;
      storage.produce(files.emplace_back(picture_file(options, frames, number, count)),
                      [&](const Path& file) { write_sample(file, pixels, options.fps); });
    } else {
      undecoded.push_back(latents);
    }
  };
  painter.paint({.count = count,
                 .prompt = [&](Index number) { return prompts[number / each]; },
                 .noise = [&](Index number) { return noise[number % each]; },
                 .decodes = decodes},
                receive);
  if (writes && !decodes) {
    storage.produce(files.emplace_back(*options.output), [&](const Path& file) {
      write_safetensors(file, {{"latents", channels_first(stack(undecoded))}});
    });
  }
  return files;
}

}  // namespace

std::vector<Path> generate(const Options& options) {
  std::vector<Path> files;
  run_in_cluster(options, /*sums=*/false, [&](Cluster& cluster) {
    if (!cluster.leads()) log::be_quiet();
    const auto compiled = mirror_compile_cache(options);
    const std::unique_ptr<Engine> engine = make_engine(options, &cluster);
    const Index room = least_of_hosts(cluster, device_room(*engine, options, cluster.count_on_machine()));
    const bool all_draw = engine->share().in_one_program;
    if (!cluster.leads() && !all_draw) return;
    const std::vector<std::string> prompts = prompts_to_draw(options);
    if (all_draw)
      cluster.require_same("list of prompts", "digest " + digest_of(std::format("{}", prompts)).text());
    files = generate_on(*engine, room, cluster.leads(), options, prompts);
  });
  return files;
}

}  // namespace brume
