#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/shape.h"

namespace brume {

// The config.json of one component of a model. Old files lack keys, so every getter takes the default of the
// Python class that wrote the file; null counts as absent. A bad value is an InputError naming file and key.
class ModelConfig {
 public:
  struct Range {
    Index least;
    Index most;
  };
  static constexpr Range kWidth{.least = 1, .most = Index{1} << 20};
  static constexpr Range kDepth{.least = 1, .most = 256};
  static constexpr Index kLargestFile = Index{1} << 20;

  using Choices = std::span<const std::string_view>;

  ModelConfig(std::string_view text, std::string name);  // `name` stands for the file in messages
  [[nodiscard]] static ModelConfig read(const Path& file);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string text() const;  // to save beside the weights

  // A copy with one setting replaced by a JSON value: with("prediction_type", R"("v_prediction")").
  [[nodiscard]] ModelConfig with(std::string_view key, std::string_view json) const;

  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] bool is_null(std::string_view key) const;  // for the few keys where null switches a part off

  [[nodiscard]] bool flag(std::string_view key, bool fallback) const;
  [[nodiscard]] double number(std::string_view key, double fallback) const;
  [[nodiscard]] double positive(std::string_view key, double fallback) const;
  [[nodiscard]] Index integer(std::string_view key, Index fallback, Range range = kWidth) const;
  [[nodiscard]] std::string string(std::string_view key, std::string_view fallback) const;

  [[nodiscard]] std::vector<double> numbers(std::string_view key) const;  // empty if absent
  [[nodiscard]] std::vector<Index> integers(std::string_view key, std::vector<Index> fallback,
                                            Range range = kWidth) const;
  // `count` values, from a list of that length or from one value that stands for all.
  [[nodiscard]] std::vector<Index> each(std::string_view key, std::size_t count, Index fallback,
                                        Range range = kWidth) const;

  // The enumerator whose name the file gives. `names` are in the order of the enumerators.
  template <class Enum>
  [[nodiscard]] Enum choice(std::string_view key, Enum fallback, Choices names) const {
    return has(key) ? static_cast<Enum>(position(key, names)) : fallback;
  }
  // The position in `names` of each entry of a list; empty if absent.
  [[nodiscard]] std::vector<Index> positions(std::string_view key, Choices names) const;

  // Settings of which one value is implemented, given as JSON: {{"act_fn", R"("silu")"}, {"dropout", "0"}}.
  // A list that repeats that value passes too.
  struct Fixed {
    std::string_view key;
    std::string_view json;
  };
  void require(std::initializer_list<Fixed> settings) const;

  // Throws "FILE: KEY is VALUE, but REASON."
  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const;

 private:
  [[nodiscard]] const Json* find(std::string_view key) const;
  [[nodiscard]] Index position(std::string_view key, Choices names) const;

  std::shared_ptr<const Json> settings_;
  std::string name_;
};

}  // namespace brume
