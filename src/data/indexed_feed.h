#pragma once

#include <map>
#include <set>

#include "data/augmentation.h"
#include "data/bad_samples.h"
#include "data/dataset.h"
#include "data/workers.h"

namespace brume {

// The steps of a dataset whose samples are all known. Each host takes its slice of the same order, so the
// number of hosts changes nothing. With prior preservation every other item is a class picture, cut to the
// same bucket.
class IndexedFeed final : public Feed {
 public:
  IndexedFeed(std::shared_ptr<const Dataset> dataset, const Options& options, const Batching& batching);

  void use_class_pictures(const std::shared_ptr<const Dataset>& pictures) override;

  [[nodiscard]] std::set<Extent> buckets() const override { return used_buckets_; }
  [[nodiscard]] Index steps_in(Index epochs) override;

  [[nodiscard]] std::vector<Item> needs(Index first_step, Index end_step) override;

  void start(Index first_step, const std::string& position, Prepare prepare) override;
  [[nodiscard]] std::optional<Step> next() override;

 private:
  struct Pick {
    bool of_class = false;
    Index sample = -1;  // padding has none
    Extent bucket;
    Look look;

    auto operator<=>(const Pick&) const = default;
  };
  struct Planned {
    Pick pick;
    Index epoch = 0;
    double weight = 0;
  };
  struct Loaded {
    Planned planned;
    Item item;
    std::string problem;
  };

  // The class's samples that fill one length, or else its longest.
  struct ClassOrder {
    std::vector<Index> samples;
    SampleOrder order;
  };

  [[nodiscard]] SampleOrder make_order();
  [[nodiscard]] Extent bucket_of(Index index) const;
  [[nodiscard]] SampleOrder::Batch class_batch(Index step, Index frames);
  [[nodiscard]] std::vector<Planned> plan(Index step);  // this host's slice
  [[nodiscard]] Item item_of(const Pick& pick) const;

  const Options* options_;
  Batching batching_;
  std::shared_ptr<const Dataset> dataset_;
  std::shared_ptr<const Dataset> class_pictures_;
  Index kinds_;   // 2 with class pictures
  Index places_;  // for the dataset's own samples, in a step on all hosts
  Buckets buckets_;
  std::set<Extent> used_buckets_;
  SampleOrder order_;
  std::map<Index, ClassOrder> class_orders_;  // by length
  Augmentation augmentation_;
  BadSamples bad_;

  Prepare prepare_;
  Index planned_steps_ = 0;
  Index given_steps_ = 0;
  std::deque<Planned> planned_;
  std::optional<Workers<Loaded>> workers_;
};

}  // namespace brume
