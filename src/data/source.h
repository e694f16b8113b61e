#pragma once

#include "data/cache.h"
#include "data/clip_lengths.h"
#include "data/dataset.h"
#include "data/feed.h"
#include "data/stream.h"

namespace brume {

class LocalCopy;

// The data that the options name. It has a dataset or a stream, or neither if it is synthetic.
class Source {
 public:
  // Under a DownloadPlan, a stream takes the place of a dataset that could not be opened in seconds.
  enum class StandsFor : std::uint8_t { Itself, Folder, Copy };

  Storage storage;
  Cache cache;
  std::shared_ptr<const Dataset> dataset;
  std::shared_ptr<const Stream> stream;
  StandsFor stands_for = StandsFor::Itself;

  // An InputError names all that is wrong with a folder. The options must outlive this.
  // `clips` is asked only if the files are not encoded records.
  explicit Source(
      const Options& options,
      const std::function<std::optional<ClipRule>()>& clips = [] { return std::nullopt; });

  // Whether training would read a stream, and so keep its encoders and cache nothing.
  [[nodiscard]] bool trains_as_stream() const { return stream && stands_for == StandsFor::Itself; }
  [[nodiscard]] bool may_hold_encodings() const;  // records may hold pictures too

  [[nodiscard]] Index size() const;            // 0 if it is not known, or has no end
  [[nodiscard]] std::string describe() const;  // "120 samples"
  // The samples that skip_bad_samples has left out since the last call, and the videos that are shortened.
  void report_skipped();

  // Of whichever kind suits the data. A synthetic dataset is made now, since its size is given in batches.
  [[nodiscard]] std::unique_ptr<Feed> feed(const Options& options, const Batching& batching);
  [[nodiscard]] Index batch_size() const { return batch_size_; }  // of the last feed's steps, on all hosts

  // The first num_class_images pictures of a folder, captioned by class_prompt.
  [[nodiscard]] std::shared_ptr<const Dataset> open_class_pictures(const std::string& folder,
                                                                   const Options& options);

 private:
  void open_named(const Options& options, const std::function<bool()>& takes_videos);
  void open_stream(DatasetFiles files, const Options& options);
  void open_copy(const LocalCopy& copy, std::optional<DatasetFiles> original, const Options& options);
  [[nodiscard]] std::shared_ptr<const Dataset> open_folder(
      const DatasetFiles& folder, const Options& options,
      const std::optional<std::string>& fixed_caption = {});

  std::optional<ClipLengths> lengths_;  // if the model has been asked, and takes clips
  Index batch_size_ = 1;
  Index refused_ = 0;  // they count in the size, since a run would have them once they are mended
  std::vector<std::string> skipped_;
  std::vector<std::string> shortened_;
};

}  // namespace brume
