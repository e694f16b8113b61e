#pragma once

#include <deque>

#include "config/options.h"
#include "data/dataset.h"
#include "data/order.h"

namespace brume {

// The run's samples, in the order that it sees them. A position counts samples from the start of step 0. With
// prior preservation, every other position has a class picture, and those are numbered after the subject's.
class TrainingData {
 public:
  explicit TrainingData(const Options& options);  // an InputError names every sample that cannot be used
  void open_class_images(const Path& folder);     // likewise. It comes before any class picture is asked for.

  [[nodiscard]] Index size() const { return size_ + classes_; }
  [[nodiscard]] Index own_size() const { return size_; }  // without the class pictures
  [[nodiscard]] Index epoch_length() const { return classes_ > 0 ? 2 * std::max(size_, classes_) : size_; }

  [[nodiscard]] Draw draw(Index position) const;
  [[nodiscard]] double loss_weight(Index position) const;

  [[nodiscard]] Sample sample(const Draw& draw) const;  // with the caption that it trains with
  [[nodiscard]] Array pixels(const Draw& draw) const;
  [[nodiscard]] Geometry geometry(const Draw& draw) const;

 private:
  [[nodiscard]] Framing framing(const Draw& draw) const;

  const Options* options_;
  std::unique_ptr<Dataset> dataset_;
  std::unique_ptr<Dataset> class_images_;
  Index size_;
  Index classes_;
  std::deque<SampleOrder> orders_;  // of the two
};

}  // namespace brume
