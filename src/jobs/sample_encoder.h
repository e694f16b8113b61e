#pragma once

#include <set>

#include "jobs/encoders.h"
#include "jobs/preparation.h"

namespace brume {

// Each name's tensors along a new first axis, with zeros for the items that lack one. Pixels become float32.
[[nodiscard]] Arrays gather(std::span<const Item> items, const TensorTypes& types);

// One sample's latents, from its "mean" and any "deviation". `index` is its place in the step's global batch.
[[nodiscard]] Array draw_latents(const Arrays& sample, const Options& options, Index step, Index index);

// Runs the encoders on prepared items, and loads their weights when they are first needed.
class SampleEncoder {
 public:
  SampleEncoder(Engine& engine, const Family& family, const SampleLayout& layout, const Options& options);

  void load(Role role);
  void release();

  // Encodes together whatever pixels and tokens these items have, which are of one bucket.
  void encode(std::span<Item> items);
  [[nodiscard]] Arrays encode_text(const Arrays& tokens);  // of one caption

  // Encodes and stores what the cache lacks for these unprepared items. Each is encoded by itself, so that no
  // entry depends on which others a run happens to need.
  void fill(const EncodingCache& cache, std::span<const Item> items, const Preparation& preparation);
  // Does the same for a prepared item whose entries have been deleted or damaged since.
  void mend(const EncodingCache& cache, Item& item, const Preparation& preparation);

 private:
  [[nodiscard]] std::vector<Arrays> encode_texts(std::span<const Item> captions);  // each has only its tokens
  [[nodiscard]] Arrays encode_picture(Item item);  // which has only its pixels and mask

  Engine* engine_;
  const Family* family_;
  const SampleLayout* layout_;
  const Options* options_;
  TextEncoders text_;
  std::unique_ptr<Autoencoder> autoencoder_;
  std::set<Role> loaded_;
};

}  // namespace brume
