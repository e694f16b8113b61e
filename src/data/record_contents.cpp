#include "data/record_contents.h"

#include "data/bad_samples.h"
#include "data/captions.h"
#include "data/named_files.h"

namespace brume {
namespace {

std::vector<std::string> feature(const ExampleView& example, std::initializer_list<std::string> names) {
  for (const std::string& name : names)
    if (const auto found = example.bytes.find(name); found != example.bytes.end())
      return {found->second.begin(), found->second.end()};
  return {};
}

}  // namespace

RecordContents::RecordContents(Record record, const std::string& file, const Stream& stream,
                               const Options& options, bool takes_videos)
    : record_(std::move(record)), fps_(takes_videos ? std::optional(options.fps) : std::nullopt) {
  std::string problem = record_.problem;
  if (problem.empty())
    problem = problem_of([&] {
      if (!record_.example.empty()) unpack_example(options);
      for (Media* media : {&record_.image, &record_.mask}) {
        if (!media->bytes.empty() || media->path.empty()) continue;
        const Storage& storage = stream.storage();
        named_files_.push_back(find_named(storage, media->path, file, stream.files().root));
        media->bytes = storage.read(named_files_.back(), kLargestRecord);
      }
      if (!encodings_ && record_.image.empty()) fail<InputError>("It has no image.");
    });
  if (!problem.empty())
    throw InputError(problem.contains(record_.where) ? problem : record_.where + ": " + problem);

  if (encodings_) {
    record_.captions.resize(1);  // which only says what was encoded
    return;
  }
  is_video_ = holds_video(record_.image.bytes,
                          record_.image.path.empty() ? record_.where : record_.image.path, takes_videos);
  for (std::string& caption : record_.captions) caption = finished_caption(caption, record_.where, options);
  if (record_.captions.empty()) record_.captions = {finished_caption({}, record_.where, options)};
}

void RecordContents::unpack_example(const Options& options) {
  ExampleView example = parse_example(record_.example);
  record_.captions = feature(example, {options.caption_column, "caption"});
  std::vector<std::string> image = feature(example, {options.image_column, "image/encoded"});
  if (std::vector<std::string> video = feature(example, {options.video_column, "video/encoded"});
      !video.empty() && (image.empty() || (fps_ && !video.front().empty())))
    image = std::move(video);
  if (image.empty()) {
    encodings_ = std::move(example);
    return;
  }
  record_.image.bytes = std::move(image.front());
  if (const auto mask = feature(example, {options.mask_column}); !mask.empty() && options.masked_loss)
    record_.mask.bytes = mask.front();
}

PictureFiles RecordContents::picture() const {
  const auto& [bytes, path] = record_.image;
  std::string name = std::format("The {} of {}", is_video_ ? "video" : "image", record_.where);
  if (is_video_ && !path.empty()) name = std::format("{} ({})", path, record_.where);
  if (is_video_ && has_video_extension(record_.where)) name = record_.where;
  return {std::move(name), bytes, record_.mask.bytes, is_video_, fps_};
}

}  // namespace brume
