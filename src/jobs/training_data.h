#pragma once

#include "config/options.h"
#include "data/dataset.h"
#include "data/order.h"

namespace brume {

// The run's samples, in the order that it sees them. A position counts samples from the start of step 0.
class TrainingData {
 public:
  explicit TrainingData(const Options& options);  // an InputError names every sample that cannot be used

  [[nodiscard]] const Dataset& dataset() const { return *dataset_; }
  [[nodiscard]] Index size() const { return size_; }

  [[nodiscard]] Draw draw(Index position) const { return order_.at(position); }
  [[nodiscard]] Sample sample(const Draw& draw) const;  // with the caption that it trains with
  [[nodiscard]] Array pixels(const Draw& draw) const;

 private:
  std::unique_ptr<Dataset> dataset_;
  Index size_;
  SampleOrder order_;
  Index resolution_;
};

}  // namespace brume
