#include "jobs/training_data.h"

#include <algorithm>

#include "base/error.h"
#include "data/folder_dataset.h"
#include "data/shapes.h"
#include "data/synthetic.h"

namespace brume {
namespace {

std::unique_ptr<Dataset> open_dataset(const Options& options) {
  if (options.dataset_type == Options::DatasetType::Shapes) return shapes_dataset();
  if (options.dataset_type == Options::DatasetType::Synthetic) return synthetic_dataset();
  if (!options.train_data_dir) {
    fail<InputError>(
        "There is nothing to train on. Set train_data_dir to a folder of captioned images, or "
        "dataset_type=synthetic to measure speed.");
  }
  return open_folder_dataset({.path = *options.train_data_dir,
                              .image_column = options.image_column,
                              .caption_column = options.caption_column,
                              .default_caption = options.default_caption,
                              .max_samples = options.max_train_samples,
                              .excluded = {options.output_dir, options.output_dir / options.run_name},
                              .workers = options.transform_images_num_proc});
}

}  // namespace

TrainingData::TrainingData(const Options& options)
    : dataset_(open_dataset(options)),
      size_(std::min(dataset_->size(), options.max_train_samples.value_or(dataset_->size()))),
      order_(size_, {.seed = static_cast<std::uint64_t>(options.seed),
                     .shuffle = options.enable_data_shuffling,
                     .center_crop = options.center_crop,
                     .random_flip = options.random_flip,
                     .caption_dropout = options.caption_dropout}),
      resolution_(options.resolution) {}

Sample TrainingData::sample(const Draw& draw) const {
  Sample sample = dataset_->sample(draw.sample);
  if (draw.drop_caption) sample.caption.clear();
  return sample;
}

Array TrainingData::pixels(const Draw& draw) const {
  return dataset_->pixels(
      draw.sample, {.height = resolution_, .width = resolution_, .crop = draw.crop, .flip = draw.flip});
}

}  // namespace brume
