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
  const std::optional<Path> folder =
      options.instance_data_dir ? options.instance_data_dir : options.train_data_dir;
  if (!folder) {
    fail<InputError>(
        "There is nothing to train on. Set train_data_dir to a folder of captioned images, or "
        "dataset_type=synthetic to measure speed.");
  }
  std::vector excluded{options.output_dir, options.output_dir / options.run_name};
  if (options.class_data_dir) {
    if (std::error_code absent; std::filesystem::equivalent(*folder, *options.class_data_dir, absent))
      fail<InputError>(
          "class_data_dir is the folder of the subject's pictures. Give the class a folder of its own.");
    excluded.push_back(*options.class_data_dir);
  }
  return open_folder_dataset({.path = *folder,
                              .image_column = options.image_column,
                              .caption_column = options.caption_column,
                              .default_caption = options.default_caption,
                              .fixed_caption = options.instance_prompt,
                              .max_samples = options.max_train_samples,
                              .excluded = excluded,
                              .workers = options.transform_images_num_proc});
}

}  // namespace

TrainingData::TrainingData(const Options& options)
    : options_(&options),
      dataset_(open_dataset(options)),
      size_(std::min(dataset_->size(), options.max_train_samples.value_or(dataset_->size()))),
      classes_(options.class_prompt ? options.num_class_images : 0) {
  OrderSettings order{.seed = static_cast<std::uint64_t>(options.seed),
                      .shuffle = options.enable_data_shuffling,
                      .center_crop = options.center_crop,
                      .random_flip = options.random_flip,
                      .caption_dropout = options.caption_dropout};
  orders_.emplace_back(size_, order);
  order.seed = ~order.seed;
  if (classes_ > 0) orders_.emplace_back(classes_, order);
}

void TrainingData::open_class_images(const Path& folder) {
  class_images_ = open_folder_dataset({.path = folder,
                                       .fixed_caption = options_->class_prompt,
                                       .max_samples = classes_,
                                       .excluded = {options_->instance_data_dir.value_or("")},
                                       .workers = options_->transform_images_num_proc});
}

Draw TrainingData::draw(Index position) const {
  const Index kind = position % std::ssize(orders_);
  Draw draw = orders_[kind].at(position / std::ssize(orders_));
  draw.sample += kind * size_;
  return draw;
}

// The loss is the subject's mean plus prior_loss_weight times the class's, each over half of the batch.
double TrainingData::loss_weight(Index position) const {
  if (classes_ == 0) return 1;
  return position % 2 == 0 ? 2 : 2 * options_->prior_loss_weight;
}

Sample TrainingData::sample(const Draw& draw) const {
  Sample sample =
      draw.sample < size_ ? dataset_->sample(draw.sample) : class_images_->sample(draw.sample - size_);
  if (draw.drop_caption) sample.caption.clear();
  return sample;
}

Framing TrainingData::framing(const Draw& draw) const {
  return {
      .height = options_->resolution, .width = options_->resolution, .crop = draw.crop, .flip = draw.flip};
}

Array TrainingData::pixels(const Draw& draw) const {
  return draw.sample < size_ ? dataset_->pixels(draw.sample, framing(draw))
                             : class_images_->pixels(draw.sample - size_, framing(draw));
}

Geometry TrainingData::geometry(const Draw& draw) const {
  const Framing frame = framing(draw);
  return geometry_of(sample(draw).size.value_or({frame.height, frame.width}), frame);
}

}  // namespace brume
