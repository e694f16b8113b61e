#pragma once

#include <format>
#include <functional>
#include <memory>
#include <set>

#include "base/digest.h"
#include "base/error.h"
#include "data/clips.h"
#include "data/dataset.h"
#include "formats/records/example.h"

namespace brume {

// One sample, as one step shows it.
struct Item {
  std::string source;  // tells the user which it is: a file's path, say
  std::string caption;
  bool caption_is_dropped = false;
  double weight = 1;  // in the loss

  // A picture has these...
  ImageSize original;
  Framing framing;
  Index frames = 1;  // that are shown
  Digest content;    // of its files or its encodings. A stream gives it only for one_epoch.
  std::function<Picture(const Framing&, Index frames)> decode;

  // ...and a record of encodings has this.
  std::shared_ptr<const ExampleView> features;

  std::string_view serialized;  // of any tf.train.Example. `decode` or `features` keeps it alive.

  Arrays tensors;  // what Prepare has made of it

  [[nodiscard]] static Item padding() { return {.source = "padding", .weight = 0}; }
  [[nodiscard]] bool is_padding() const { return !decode && !features; }
  [[nodiscard]] Extent bucket() const { return {{framing.height, framing.width}, frames}; }
  [[nodiscard]] Digest picture_digest() const {
    return content.with(
        std::format("{} {} {} {} {}", framing.height, framing.width, framing.crop, framing.flip, frames));
  }
};

// Does an item's heavy work, on one of many threads. An InputError marks the sample as bad.
using Prepare = std::function<void(Item&)>;

// This host's items for one step of the optimiser, pass after pass.
struct Step {
  Extent bucket;
  std::vector<Item> items;
  std::function<std::string()> position;  // from which a feed gives the steps after this one
};

// How a step's samples are laid out: [passes, hosts, rows].
struct Batching {
  Index passes = 1;
  Index rows = 1;
  ImageSize frame;                // of every picture. With aspect_buckets, its area counts.
  Index unit = 1;                 // with them, what their sides must be a multiple of
  std::optional<ClipRule> clips;  // unset if the model takes only still pictures
  Prepare measure;                // gives encodings their framing and frames, which only the model can tell
  bool one_epoch = false;         // the feed then ends
};

// Gives a run's steps one after another. They depend on the options and the data, but not on timing, on the
// number of workers, or on where the run was resumed.
class Feed {
 public:
  Feed() = default;
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  virtual ~Feed() = default;

  [[nodiscard]] virtual Index steps_in(Index epochs) = 0;  // before start()

  // What can be told before start(), which for a stream is nothing: the buckets that will come, and
  // unprepared items that between them have every framing and caption of these steps, and few others.
  [[nodiscard]] virtual std::set<Extent> buckets() const { return {}; }
  [[nodiscard]] virtual std::vector<Item> needs(Index /*first_step*/, Index /*end_step*/) { return {}; }

  // With prior preservation, every other item is one of these. Before any item is asked for.
  virtual void use_class_pictures(const std::shared_ptr<const Dataset>& /*pictures*/) {
    fail("Prior preservation needs a folder of pictures.");
  }

  // `position` is empty, or that of the step before `first_step`.
  virtual void start(Index first_step, const std::string& position, Prepare prepare) = 0;
  [[nodiscard]] virtual std::optional<Step> next() = 0;
};

}  // namespace brume
