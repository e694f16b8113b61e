#include "models/clip_processor.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "graph/formulas.h"

namespace brume {
namespace {

double cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (((1.5 * x) - 2.5) * x * x) + 1;
  return x < 2 ? -0.5 * (x - 1) * (x - 2) * (x - 2) : 0;
}

// [side, from]: scales `from` samples to `to`, with a filter that widens as it shrinks, and keeps the middle.
Array resampling(Index from, Index to, Index side) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const Index skipped = (to - side) / 2;
  const Array weights(DType::F64, {side, from});
  for (Index i = 0; i < side; ++i) {
    const std::span row = weights.row(i).values<double>();
    const double centre = ((static_cast<double>(skipped + i) + 0.5) * step) - 0.5;
    for (Index j = 0; j < from; ++j) row[j] = cubic((static_cast<double>(j) - centre) / std::max(step, 1.0));
    const double total = std::reduce(row.begin(), row.end());
    for (double& weight : row) weight /= total;
  }
  return weights.to(DType::F32);
}

// Along the last axis. Each pass of the processor ends in whole bytes.
Tensor resized(Tensor levels, Index to, Index side) {
  Shape shape = levels.shape();
  const Index from = std::exchange(shape.back(), side);
  const Tensor weights = levels.graph().table(resampling(from, to, side).transpose({1, 0}));
  const Tensor exact = matmul(levels.reshape({-1, from}), weights).reshape(shape);
  return (clamp(exact, 0, 255) + 0.5).to(DType::I32).to(DType::F32);
}

std::vector<double> of_each_colour(const ModelConfig& file, std::string_view key,
                                   const std::vector<double>& usual) {
  std::vector<double> values = file.has(key) ? file.numbers(key) : usual;
  if (values.size() != 3) file.refuse(key, "it must list three numbers");
  return values;
}

}  // namespace

ClipProcessor::ClipProcessor(const ModelConfig& file, Index side)
    : side_(side),
      mean_(of_each_colour(file, "image_mean", {0.48145466, 0.4578275, 0.40821073})),
      deviation_(of_each_colour(file, "image_std", {0.26862954, 0.26130258, 0.27577711})) {
  file.require({{"do_resize", "true"}, {"do_rescale", "true"}, {"do_normalize", "true"}, {"resample", "3"}});
  if (std::ranges::min(deviation_) <= 0) file.refuse("image_std", "it must be above zero");
  const Json size = parse_json(file.text(), file.name()).value("size", Json(224));
  crops_ = size != Json{{"height", side}, {"width", side}};
  if (crops_ &&
      ((size != side && size != Json{{"shortest_edge", side}}) || !file.flag("do_center_crop", true)))
    file.refuse("size", std::format("the image encoder takes squares of {} pixels", side));
}

Tensor ClipProcessor::operator()(Tensor pictures) const {
  const Index shorter = std::min(pictures.dim(1), pictures.dim(2));
  const auto scaled = [&](int axis) { return crops_ ? side_ * pictures.dim(axis) / shorter : side_; };
  Tensor x = resized((pictures.transpose({0, 3, 1, 2}) + 1.0) * 127.5, scaled(2), side_);
  x = resized(x.transpose({0, 1, 3, 2}), scaled(1), side_).transpose({0, 3, 2, 1});
  return (x / 255.0 - channel_constants(x.graph(), mean_)) / channel_constants(x.graph(), deviation_);
}

}  // namespace brume
