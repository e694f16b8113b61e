#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <string>
#include <vector>

#include "base/ascii.h"
#include "config/choices.h"
#include "config/range.h"
#include "config/settings.h"
#include "config/spelling.h"

namespace brume {

// How options of type T are handled. Each specialisation has:
//   read(setting, range)   the value, or an InputError
//   write(value)           the value in YAML
//   describe(range)        the allowed values, for people
template <class T>
struct Codec;

template <>
struct Codec<std::string> {
  static std::string read(const Setting& setting, const Range& range = {});
  static std::string write(const std::string& value);
  static std::string describe(const Range&) { return "text"; }
};

template <>
struct Codec<Path> {
  static Path read(const Setting& setting, const Range& range);
  static std::string write(const Path& value) { return Codec<std::string>::write(value.string()); }
  static std::string describe(const Range&) { return "a path"; }
};

template <>
struct Codec<std::vector<std::string>> {
  static std::vector<std::string> read(const Setting& setting, const Range& range);
  static std::string write(const std::vector<std::string>& values);
  static std::string describe(const Range&) { return "a list of texts"; }
};

template <>
struct Codec<double> {
  static double read(const Setting& setting, const Range& range);
  static std::string write(double value);
  static std::string describe(const Range& range) { return "a number, " + range.describe(); }
};

template <>
struct Codec<Index> {
  static Index read(const Setting& setting, const Range& range);
  static std::string write(Index value) { return std::to_string(value); }
  static std::string describe(const Range& range) { return "a whole number, " + range.describe(); }
};

template <class Number>
  requires std::is_arithmetic_v<Number>
struct Codec<std::vector<Number>> {
  static std::vector<Number> read(const Setting& setting, const Range& range);
  static std::string write(const std::vector<Number>& values);
  static std::string describe(const Range& range) {
    return (std::integral<Number> ? "a list of whole numbers, " : "a list of numbers, ") + range.describe();
  }
};

template <>
struct Codec<int> : Codec<Index> {};

[[noreturn]] void refuse_choice(const Setting& setting, const std::string& nearest, const std::string& all);

template <class Enum>
  requires std::is_enum_v<Enum> || std::same_as<Enum, bool>
struct Codec<Enum> {
  static Enum read(const Setting& setting, const Range& range) {
    const std::string typed = lower_case(Codec<std::string>::read(setting));
    std::vector<std::string> known;
    for (auto [value, name, spellings] : choices(Enum{})) {
      spellings.insert(spellings.begin(), name);
      if (std::ranges::contains(spellings, typed, lower_case)) return value;
      known.append_range(spellings);
    }
    refuse_choice(setting, nearest_name(typed, known), describe(range));
  }

  static std::string write(Enum value) {
    const auto all = choices(value);
    return std::ranges::find(all, value, &Choice<Enum>::value)->name;
  }

  static std::vector<std::string> names() {
    std::vector<std::string> all;
    for (const auto& choice : choices(Enum{})) all.push_back(choice.name);
    return all;
  }

  static std::string describe(const Range&) { return joined(names()); }
};

// Whether the setting is null or empty, or one of the range's numbers for unset. Unless the option takes
// text, the words null and none count too.
[[nodiscard]] bool is_unset(const Setting& setting, const Range& range, bool takes_text);

template <class T>
struct Codec<std::optional<T>> : Codec<T> {
  static std::optional<T> read(const Setting& setting, const Range& range) {
    if (is_unset(setting, range, std::is_class_v<T>)) return std::nullopt;
    return Codec<T>::read(setting, range);
  }

  static std::string write(const std::optional<T>& value) { return value ? Codec<T>::write(*value) : "null"; }
};

}  // namespace brume
