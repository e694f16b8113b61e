#include "data/figure.h"

#include <algorithm>
#include <cmath>
#include <format>

namespace brume {
namespace {

float box(float x, float y, float half_width, float half_height) {
  return std::max(std::abs(x) - half_width, std::abs(y) - half_height);
}

float circle(float x, float y) { return std::sqrt((x * x) + (y * y)) - 0.95F; }
float square(float x, float y) { return box(x, y, 0.9F, 0.9F); }
float triangle(float x, float y) { return std::max(y - 1, ((2 * std::abs(x)) - y - 1) / std::sqrt(5.0F)); }
float cross(float x, float y) { return std::min(box(x, y, 1, 0.33F), box(x, y, 0.33F, 1)); }

}  // namespace

const std::array<Outline, 4> kOutlines{
    {{"circle", circle}, {"square", square}, {"triangle", triangle}, {"cross", cross}}};

std::vector<float> coverage(const Figure& figure, Index height, Index width) {
  const float pixel = 2 / static_cast<float>(std::min(height, width));
  const auto centre = [&](Index at, Index count) {
    return static_cast<float>((2 * at) + 1 - count) * pixel / 2;
  };
  std::vector<float> covered(height * width);
  for (Index row = 0; row < height; ++row) {
    for (Index column = 0; column < width; ++column) {
      const float distance = figure.outline->distance((centre(column, width) - figure.x) / figure.size,
                                                      (centre(row, height) - figure.y) / figure.size);
      covered[(row * width) + column] = std::clamp(0.5F - (distance * figure.size / pixel), 0.0F, 1.0F);
    }
  }
  return covered;
}

Array paint(const Figure& figure, const Rgb& ink, Index height, Index width) {
  Array pixels(DType::F32, {height, width, 3});
  auto value = pixels.values<float>().begin();
  for (const float covered : coverage(figure, height, width))
    for (int c = 0; c < 3; ++c) *value++ = (2 * std::lerp(kGround[c], ink[c], covered)) - 1;
  return pixels;
}

std::string caption_of(const Colour& colour, const Outline& outline) {
  return std::format("a {} {}", colour.name, outline.name);
}

}  // namespace brume
