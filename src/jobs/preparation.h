#pragma once

#include "jobs/encoding_cache.h"
#include "jobs/sample_layout.h"

namespace brume {

// The part of making an item's tensors that needs no engine. Every method may be called from many threads.
class Preparation {
 public:
  Preparation(const Family& family, const SampleLayout& layout, const Options& options);

  // Gives a record of encodings its tensors and its framing. An InputError says how it does not suit the
  // model.
  void read_record(Item& item) const;

  [[nodiscard]] Batching batching(Index passes, Index rows) const;  // which reads records with this object

  // Leaves the item with "mean" or else "pixels", with encoded text or else tokens, and with all other
  // conditioning.
  void operator()(Item& item) const;

  void add_pixels(Item& item) const;  // and its mask
  [[nodiscard]] Arrays tokens_of(const std::string& caption) const;

  [[nodiscard]] bool makes_up_encodings() const;  // for synthetic data

  // These are set before any item is prepared.
  const EncodingCache* cache = nullptr;
  Arrays empty_text;  // for records whose caption is dropped

 private:
  void make_up_encodings(Item& item) const;
  void check_record(const Item& item) const;

  const Family* family_;
  const SampleLayout* layout_;
  const Options* options_;
};

}  // namespace brume
