#pragma once

#include <span>

#include "data/augmentation.h"
#include "data/record_sequence.h"

namespace brume {

// A stream's record, on its way to a step.
struct Loaded {
  Ticket ticket;
  Item item;
  std::string problem;
  Index samples = 1;  // that the problem cost

  Index bytes = 0;  // that it holds until it is prepared
  bool is_prepared = false;
  std::optional<VideoFacts> video;
  std::string video_name;
};

[[nodiscard]] Index bytes_of(std::span<const Loaded> records);

// Makes a stream's records into items that are framed and captioned, but not yet prepared. For many threads.
class RecordLoader {
 public:
  // The options must outlive this.
  RecordLoader(std::shared_ptr<const Stream> stream, const Options& options, const Batching& batching);

  [[nodiscard]] const Buckets& buckets() const { return buckets_; }

  // `file` is that of the record's shard. An InputError says that the record is bad.
  [[nodiscard]] Loaded load(DrawnRecord drawn, const std::string& file) const;
  void cut(Loaded& loaded, Extent bucket) const;  // if that is not its own, it must be prepared again

 private:
  [[nodiscard]] Look look_at(const Ticket& ticket) const;
  void measure(Loaded& loaded, const PictureFiles& files) const;

  std::shared_ptr<const Stream> stream_;
  const Options* options_;
  Batching batching_;
  Buckets buckets_;
  Augmentation augmentation_;
};

}  // namespace brume
