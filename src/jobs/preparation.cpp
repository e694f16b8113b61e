#include "jobs/preparation.h"

#include <algorithm>
#include <mutex>

#include "base/log.h"
#include "base/random.h"
#include "data/bad_samples.h"
#include "jobs/batch_axis.h"
#include "jobs/given_size.h"

namespace brume {
namespace {

// U8 [height, width] -> its means over squares of that side, in [0, 1], with one channel.
Array shrunk_mask(const Array& mask, Index side) {
  const Index width = mask.shape()[1];
  Array shrunk(DType::F32, {mask.shape()[0] / side, width / side, 1});
  const std::span in = mask.values<std::uint8_t>();
  const std::span out = shrunk.values<float>();
  for (Index y = 0; y < mask.shape()[0]; ++y)
    for (Index x = 0; x < width; ++x)
      out[(y / side * (width / side)) + (x / side)] += static_cast<float>(in[(y * width) + x]);
  for (float& sum : out) sum /= static_cast<float>(255 * side * side);
  return shrunk;
}

}  // namespace

Preparation::Preparation(const Family& family, const SampleLayout& layout, const Options& options)
    : family_(&family), layout_(&layout), options_(&options) {}

bool Preparation::makes_up_encodings() const {
  return options_->dataset_type == Options::DatasetType::Synthetic &&
         options_->cache_latents_text_encoder_outputs;
}

void Preparation::read_record(Item& item) const {
  const std::string problem = problem_of([&] {
    const RecordTensors record(*item.features);
    item.tensors = family_->from_record(record);
    const Shape latents = item.tensors.at("mean").shape();
    if (options_->masked_loss && !record.has("loss_mask"))
      fail<InputError>("It has no mask. Preprocess with masked_loss=true too.");
    if (options_->masked_loss) item.tensors["loss_mask"] = record.at("loss_mask", latents.size());
    const Extent extent = family_->extent_of(latents);
    item.original = extent.size;
    item.frames = extent.frames;
    item.framing = {item.original.height, item.original.width};
    check_record(item);
  });
  if (!problem.empty()) fail<InputError>("{}: {}", item.source, problem);
}

Batching Preparation::batching(Index passes, Index rows) const {
  return {.passes = passes,
          .rows = rows,
          .frame = layout_->frame().size,
          .unit = family_->size_unit(),
          .clips = layout_->clips(),
          .measure = [this](Item& item) { read_record(item); }};
}

void Preparation::check_record(const Item& item) const {
  const auto [height, width] = item.bucket().size;
  const Extent frame = layout_->frame();
  // MaxDiffusion trains on clips at whatever size they were encoded, and its recipes ask for another.
  if (layout_->clips()) {
    const bool is_sized = gives_size(*options_);
    if (static std::once_flag once; !options_->aspect_buckets && is_sized && item.bucket().size != frame.size)
      std::call_once(once, [&] {
        log::warn("{} was encoded at {} x {} pixels, and trains at that size, not at {} x {}.", item.source,
                  width, height, frame.size.width, frame.size.height);
      });
    if (options_->given("num_frames") && item.frames > frame.frames)
      fail<InputError>("It was encoded with {0} frames, and num_frames is {1}. Set num_frames={0}.",
                       item.frames, frame.frames);
  } else if (!options_->aspect_buckets && item.bucket() != frame) {
    fail<InputError>("It was encoded at {} x {} pixels, and resolution is {}. Set {}.", width, height,
                     options_->resolution,
                     height == width ? std::format("resolution={}", height) : "aspect_buckets=true");
  }
  if (options_->train_text_encoder)
    fail<InputError>(
        "Its text is encoded already, so train_text_encoder needs the images and captions instead.");
  TensorTypes needed = layout_->conditioning(item.bucket());
  needed["mean"] = {DType::F32, layout_->latents(item.bucket())};
  for (const auto& [name, type] : needed) {
    const auto found = item.tensors.find(name);
    if (found == item.tensors.end() || found->second.type() == type) continue;
    fail<InputError>(
        "Its {} is {}, but {} is needed. Use the model and the max_caption_tokens that it was made with.",
        name == "mean" ? "latent picture" : name, to_string(found->second.shape()), to_string(type.shape));
  }
}

void Preparation::operator()(Item& item) const {
  Arrays& tensors = item.tensors;
  if (item.features) {
    for (const auto& [name, values] : item.caption_is_dropped ? empty_text : Arrays{}) tensors[name] = values;
  } else if (makes_up_encodings()) {
    make_up_encodings(item);
  } else {
    const Arrays tokens = tokens_of(item.caption);
    tensors =
        (cache != nullptr ? cache->text.find(EncodingCache::key_of(tokens)) : std::nullopt).value_or(tokens);
    const std::optional<Arrays> latents =
        cache != nullptr ? cache->latents.find(cache->key_of(item)) : std::nullopt;
    latents ? tensors.insert_range(*latents) : add_pixels(item);
  }
  tensors.merge(family_->condition(geometry_of(item.original, item.framing), options_->train_guidance_scale));
  if (options_->masked_loss && !tensors.contains("loss_mask")) {
    tensors["loss_mask"] = Array(DType::F32, layout_->mask(item.bucket()));
    std::ranges::fill(tensors["loss_mask"].values<float>(), 1.0F);
  }
}

void Preparation::add_pixels(Item& item) const {
  const Picture picture = item.decode(item.framing, item.frames);
  item.tensors["pixels"] = picture.pixels.reshape(layout_->pixels(item.bucket()));
  if (picture.mask)
    item.tensors["loss_mask"] =
        shrunk_mask(*picture.mask, family_->downscale()).reshape(layout_->mask(item.bucket()));
}

Arrays Preparation::tokens_of(const std::string& caption) const {
  return row_of(family_->tokenize({&caption, 1}, Purpose::Training), 0);
}

void Preparation::make_up_encodings(Item& item) const {
  Random random(item.content.low, "synthetic encodings");
  const Shape latents = layout_->latents(item.bucket());
  item.tensors["mean"] = random.normal(latents);
  for (const auto& [name, type] : family_->first_frame_conditioning(family_->extent_of(latents)))
    item.tensors[name] = random.normal(type.shape);
  for (const auto& [name, type] : layout_->text())
    item.tensors[name] = item.caption_is_dropped ? Array(DType::F32, type.shape) : random.normal(type.shape);
}

}  // namespace brume
