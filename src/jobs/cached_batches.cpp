#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/progress.h"
#include "data/array_store.h"
#include "data/prefetcher.h"
#include "jobs/batches.h"
#include "jobs/encoders.h"

namespace brume {
namespace {

constexpr Index kCrops = 5;  // random crops are rounded to this many positions, so that they can be cached

// One way of showing one sample.
struct Variant {
  Index sample;
  bool flip;
  double crop;

  explicit Variant(const Draw& draw)
      : sample(draw.sample), flip(draw.flip), crop(std::floor(draw.crop * kCrops) / (kCrops - 1)) {}
  [[nodiscard]] Draw draw() const { return {.sample = sample, .crop = crop, .flip = flip}; }
  auto operator<=>(const Variant&) const = default;
};

// Numbered rows of named arrays, each with a batch axis of 1.
class Store {
 public:
  explicit Store(Path folder) : folder_(std::move(folder)) {}

  Index add(const Arrays& row) {
    for (const auto& [name, values] : row)
      files_.try_emplace(name, folder_, values.type()).first->second.put(rows_, values);
    return rows_++;
  }

  [[nodiscard]] Arrays get(Index number) const {
    Arrays row;
    for (const auto& [name, file] : files_) row[name] = file.get(number);
    return row;
  }

 private:
  Path folder_;
  std::map<std::string, ArrayStore> files_;
  Index rows_ = 0;
};

// Samples are encoded one at a time, so that none depends on which others a run happens to need.
class CachedBatches final : public BatchSource {
 public:
  CachedBatches(const BatchRequest& request, const Path& folder)
      : request_(request), position_(request.first), latents_(folder), texts_(folder) {
    find_needs();
    Encoders encoders(request.engine, request.family);
    encode_captions(encoders);
    encode_pictures(encoders);
  }

  Batch next() override {
    Batch batch;
    std::vector<Arrays> latents;
    std::vector<Arrays> texts;
    std::vector<Arrays> settings;
    for (Index i = 0; i < request_.size; ++i) {
      const Draw draw = request_.data.draw(position_++);
      texts.push_back(
          texts_.get(text_rows_.at(batch.samples.emplace_back(request_.data.sample(draw)).caption)));
      latents.push_back(latents_.get(latent_rows_.at(Variant(draw))));
      settings.push_back(request_.setting(Variant(draw).draw()));
    }
    batch.distribution = concatenate(latents);
    batch.conditioning = concatenate(texts);
    batch.conditioning.merge(stack(settings));
    return batch;
  }

 private:
  void find_needs() {
    const Options& options = request_.options;
    const Index all =
        request_.data.size() * (options.center_crop ? 1 : kCrops) * (options.random_flip ? 2 : 1);
    if (options.caption_dropout > 0) text_rows_[""];
    for (Index position = request_.first; position < request_.end && std::ssize(latent_rows_) < all;
         ++position) {
      const Draw draw = request_.data.draw(position);
      latent_rows_[Variant(draw)];
      text_rows_[request_.data.sample({draw.sample}).caption];
    }
  }

  void encode_captions(Encoders& encoders) {
    Progress progress("Encoding captions", std::ssize(text_rows_));
    for (auto& [caption, row] : text_rows_) {
      row = texts_.add(encoders.text(request_.family.tokenize({&caption, 1}, Purpose::Training)));
      progress.update(row + 1);
    }
  }

  void encode_pictures(Encoders& encoders) {
    const std::vector<Variant> variants(std::from_range, std::views::keys(latent_rows_));
    const int workers = request_.options.transform_images_num_proc;
    Prefetcher<Array> decoded(0, std::ssize(variants), workers, workers,
                              [&](Index i) { return request_.data.pixels(variants[i].draw()); });
    Progress progress("Encoding images", std::ssize(variants));
    Array previous;
    for (Index done = 0, last_row = 0; Index& row : std::views::values(latent_rows_)) {
      const Array pixels = decoded.next();
      // All crops of a picture that has nothing to cut off are the same.
      if (!std::ranges::equal(pixels.bytes(), previous.bytes()))
        last_row = latents_.add(encoders.pixels({{"pixels", stack({&pixels, 1})}}));
      row = last_row;
      previous = pixels;
      progress.update(++done);
    }
  }

  BatchRequest request_;
  Index position_;
  Store latents_;
  Store texts_;
  std::map<Variant, Index> latent_rows_;
  std::map<std::string, Index> text_rows_;
};

}  // namespace

std::unique_ptr<BatchSource> cached_batches(const BatchRequest& request, const Path& folder) {
  return std::make_unique<CachedBatches>(request, folder);
}

}  // namespace brume
