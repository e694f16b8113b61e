#include "jobs/batches.h"

#include "base/random.h"
#include "data/prefetcher.h"
#include "jobs/encoders.h"

namespace brume {
namespace {

class LiveBatches final : public BatchSource {
 public:
  explicit LiveBatches(const BatchRequest& request)
      : request_(request),
        encoders_(request.engine, request.family),
        decoded_(request.first / size_, request.end / size_, request.options.transform_images_num_proc,
                 request.options.transform_images_num_proc, [this](Index number) { return decode(number); }) {
  }

  Batch next() override {
    Batch batch = decoded_.next();
    batch.distribution = encoders_.pixels({{"pixels", batch.raw.at("pixels")}});
    Arrays tokens = batch.raw;
    tokens.erase("pixels");
    batch.conditioning.merge(request_.options.train_text_encoder ? tokens : encoders_.text(tokens));
    return batch;
  }

 private:
  [[nodiscard]] Batch decode(Index number) const {
    Batch batch;
    std::vector<Array> pixels;
    std::vector<std::string> captions;
    std::vector<Arrays> settings;
    for (Index i = 0; i < size_; ++i) {
      const Draw draw = request_.data.draw(number * size_ + i);
      captions.push_back(batch.samples.emplace_back(request_.data.sample(draw)).caption);
      pixels.push_back(request_.data.pixels(draw));
      settings.push_back(request_.setting(draw));
    }
    batch.conditioning = stack(settings);
    batch.raw = request_.family.tokenize(captions, Purpose::Training);
    batch.raw["pixels"] = stack(pixels);
    return batch;
  }

  BatchRequest request_;
  Index size_ = request_.size;
  Encoders encoders_;
  Prefetcher<Batch> decoded_;
};

class SyntheticBatches final : public BatchSource {
 public:
  explicit SyntheticBatches(const BatchRequest& request) : request_(request), position_(request.first) {
    for (const auto& [name, type] : conditioning_types(request.family, 1))
      conditioning_[name] = {type.shape.begin() + 1, type.shape.end()};
  }

  Batch next() override {
    const Options& options = request_.options;
    Batch batch;
    std::vector<Array> latents;
    std::vector<Arrays> conditioning;
    for (Index i = 0; i < request_.size; ++i) {
      const Draw draw = request_.data.draw(position_++);
      Random random(0, "synthetic encodings", 0, draw.sample);
      batch.samples.push_back(request_.data.sample(draw));
      latents.push_back(
          random.normal(request_.family.latent_shape(options.resolution, options.resolution, "resolution")));
      Arrays& row = conditioning.emplace_back(request_.setting(draw));
      for (const auto& [name, shape] : conditioning_)
        row[name] = draw.drop_caption ? Array(DType::F32, shape) : random.normal(shape);
    }
    batch.distribution["mean"] = stack(latents);
    batch.conditioning = stack(conditioning);
    return batch;
  }

 private:
  BatchRequest request_;
  Index position_;
  std::map<std::string, Shape> conditioning_;  // of one sample
};

}  // namespace

Array Batch::latents(std::uint64_t seed, Index step, Index first_index) const {
  const Array& means = distribution.at("mean");
  if (!distribution.contains("deviation")) return means;
  std::vector<Array> rows;
  for (Index row = 0; row < std::ssize(samples); ++row) {
    const auto mean = means.row(row).values<float>();
    const auto deviation = distribution.at("deviation").row(row).values<float>();
    rows.push_back(Random(seed, "latents", step, first_index + row).normal(means.row(row).shape()));
    for (Index i = 0; float& value : rows.back().values<float>()) {
      value = mean[i] + deviation[i] * value;
      ++i;
    }
  }
  return stack(rows);
}

std::unique_ptr<BatchSource> live_batches(const BatchRequest& request) {
  return std::make_unique<LiveBatches>(request);
}
std::unique_ptr<BatchSource> synthetic_batches(const BatchRequest& request) {
  return std::make_unique<SyntheticBatches>(request);
}

}  // namespace brume
