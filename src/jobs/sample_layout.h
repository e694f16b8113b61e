#pragma once

#include "data/clips.h"
#include "families/family.h"

namespace brume {

// The tensors of one training sample, as the model and the options make them. None has a batch axis.
class SampleLayout {
 public:
  SampleLayout(const Family& family, const Options& options);  // an InputError refuses sizes that cannot work

  // The size of every sample without aspect_buckets, and the length of the longest.
  [[nodiscard]] Extent frame() const { return frame_; }
  [[nodiscard]] std::optional<ClipRule> clips() const;

  [[nodiscard]] Shape pixels(Extent bucket) const;
  [[nodiscard]] Shape latents(Extent bucket) const;
  [[nodiscard]] Shape mask(Extent bucket) const;  // the same for every frame

  [[nodiscard]] const TensorTypes& tokens() const { return tokens_; }
  [[nodiscard]] const TensorTypes& text() const { return text_; }  // once the tokens are encoded

  // All that the training step takes beside the latents.
  [[nodiscard]] TensorTypes conditioning(Extent bucket) const;

 private:
  void override_synthetic_sizes();

  const Family* family_;
  const Options* options_;
  Extent frame_;
  TensorTypes tokens_;
  TensorTypes text_;
  TensorTypes settings_;
};

}  // namespace brume
