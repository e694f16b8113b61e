#include "jobs/similarity.h"

#include <algorithm>

namespace brume {
namespace {

// Of the levels, from 0 to 1, in one window.
struct Sums {
  double count = 0, x = 0, y = 0, squares = 0, products = 0;

  void add(float first, float second) {
    const double a = (first + 1.0) / 2;
    const double b = (second + 1.0) / 2;
    count += 1;
    x += a;
    y += b;
    squares += (a * a) + (b * b);
    products += a * b;
  }

  [[nodiscard]] double similarity() const {
    constexpr double kDark = 0.01 * 0.01;  // these two steady the ratios
    constexpr double kFlat = 0.03 * 0.03;
    const double freedom = std::max(count - 1, 1.0);
    const double variances = (squares - (((x * x) + (y * y)) / count)) / freedom;
    const double covariance = (products - (x * y / count)) / freedom;
    const double brightness =
        ((2 * x * y) + (kDark * count * count)) / ((x * x) + (y * y) + (kDark * count * count));
    return brightness * ((2 * covariance) + kFlat) / (variances + kFlat);
  }
};

}  // namespace

double structural_similarity(const Array& first, const Array& second) {
  const Index height = first.shape().end()[-3];
  const Index width = first.shape().end()[-2];
  const Index channels = first.shape().back();
  const Index side = std::min({Index{7}, height, width});
  const std::span a = first.values<float>();
  const std::span b = second.values<float>();
  double total = 0;
  double windows = 0;
  for (Index corner = 0; corner < first.size(); ++corner) {
    const Index pixel = corner / channels;
    if (pixel % width > width - side || pixel / width % height > height - side) continue;
    Sums sums;
    for (Index row = 0; row < side; ++row) {
      for (Index column = 0; column < side; ++column) {
        const Index at = corner + (((row * width) + column) * channels);
        sums.add(a[at], b[at]);
      }
    }
    total += sums.similarity();
    windows += 1;
  }
  return total / windows;
}

}  // namespace brume
