#pragma once

#include "formats/single_file/names.h"

// What the tables of names are made of.
namespace brume::single_file {

inline constexpr Index kMostBlocks = 32;  // levels of a network, and blocks of a level

// Patterns, in which '#' is a number and '*' is "weight" or "bias". Where two rules have the same diffusers
// names, both are read and the first is written.
struct Rule {
  std::vector<std::string> diffusers;
  std::string single;
  Transform transform = Transform::None;
};
using Rules = std::vector<Rule>;

// The same prefix under both kinds of names.
struct Place {
  std::string diffusers;
  std::string single;
};

// The tensors being translated, under either kind of names.
struct Given {
  const TensorTypes& tensors;
  std::string Place::* side;

  [[nodiscard]] bool has(const Place& at) const;
};

void add(Rules& all, const Place& at, const Rules& inside);
[[nodiscard]] Rules unchanged(std::initializer_list<const char*> patterns);

// By the first rule that has each name.
[[nodiscard]] Translation translate(const Rules& rules, const Given& given);

}  // namespace brume::single_file
