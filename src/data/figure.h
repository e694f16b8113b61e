#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/array.h"

// The geometry and colours that the quickstart's pictures and their scorer share.
namespace brume {

using Rgb = std::array<float, 3>;  // each in [0, 1]

struct Colour {
  std::string_view name;
  Rgb rgb;
};

// Near the corners of the colour cube, as far from one another as colours get.
inline constexpr std::array<Colour, 6> kColours{{
    {"red", {0.95F, 0.1F, 0.1F}},
    {"green", {0.1F, 0.85F, 0.1F}},
    {"blue", {0.1F, 0.25F, 0.95F}},
    {"yellow", {0.95F, 0.9F, 0.1F}},
    {"magenta", {0.95F, 0.1F, 0.9F}},
    {"cyan", {0.1F, 0.9F, 0.95F}},
}};
inline constexpr Rgb kGround{0.08F, 0.08F, 0.08F};

struct Outline {
  std::string_view name;
  float (*distance)(float x, float y);  // from the edge, negative inside; it fits within [-1, 1] each way
};

extern const std::array<Outline, 4> kOutlines;

// An outline in a picture whose shorter side runs from -1 to 1, with y downwards.
struct Figure {
  const Outline* outline;
  float x = 0;
  float y = 0;
  float size = 1;
};

// How much of each of height x width pixels the figure covers, from 0 to 1.
[[nodiscard]] std::vector<float> coverage(const Figure& figure, Index height, Index width);

[[nodiscard]] Array paint(const Figure& figure, const Rgb& ink, Index height, Index width);  // on kGround

[[nodiscard]] std::string caption_of(const Colour& colour, const Outline& outline);

}  // namespace brume
