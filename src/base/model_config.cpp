#include "base/model_config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace brume {
namespace {

constexpr std::size_t kLongestList = 64;

bool is_within(const Json& value, ModelConfig::Range range) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number == std::floor(number) && number >= static_cast<double>(range.least) &&
         number <= static_cast<double>(range.most);
}

bool is_short_list(const Json& value) {
  return value.is_array() && !value.empty() && value.size() <= kLongestList;
}

Index position_of(const ModelConfig& config, std::string_view key, const Json& value,
                  ModelConfig::Choices names) {
  const auto found = value.is_string() ? std::ranges::find(names, value.get<std::string>()) : names.end();
  if (found == names.end()) config.refuse(key, std::format("Brume implements only {:n}", names));
  return found - names.begin();
}

}  // namespace

ModelConfig::ModelConfig(std::string_view text, std::string name) : name_(std::move(name)) {
  if (std::cmp_greater(text.size(), kLargestFile)) {
    fail<InputError>("{} is larger than {} bytes, so it is not a model's configuration.", name_,
                     kLargestFile);
  }
  settings_ = std::make_shared<const Json>(parse_json(text, name_));
  if (!settings_->is_object()) fail<InputError>("{} must hold a JSON object of settings.", name_);
}

ModelConfig ModelConfig::read(const Path& file) { return {read_file(file, kLargestFile), file.string()}; }

std::string ModelConfig::text() const { return settings_->dump(2) + '\n'; }

ModelConfig ModelConfig::with(std::string_view key, std::string_view json) const {
  Json settings = *settings_;
  settings[key] = parse_json(json, key);
  return {settings.dump(), name_};
}

const Json* ModelConfig::find(std::string_view key) const {
  const auto found = settings_->find(key);
  return found == settings_->end() || found->is_null() ? nullptr : &*found;
}

bool ModelConfig::has(std::string_view key) const { return find(key) != nullptr; }

bool ModelConfig::is_null(std::string_view key) const { return settings_->contains(key) && !has(key); }

bool ModelConfig::flag(std::string_view key, bool fallback) const {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) refuse(key, "it must be true or false");
  return value->get<bool>();
}

double ModelConfig::number(std::string_view key, double fallback) const {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_number()) refuse(key, "it must be a number");
  return value->get<double>();
}

double ModelConfig::positive(std::string_view key, double fallback) const {
  const double value = number(key, fallback);
  if (value <= 0) refuse(key, "it must be above zero");
  return value;
}

Index ModelConfig::integer(std::string_view key, Index fallback, Range range) const {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  if (!is_within(*value, range)) {
    refuse(key, std::format("it must be a whole number from {} to {}", range.least, range.most));
  }
  return value->get<Index>();
}

std::string ModelConfig::string(std::string_view key, std::string_view fallback) const {
  const Json* value = find(key);
  if (value == nullptr) return std::string(fallback);
  if (!value->is_string()) refuse(key, "it must be a string");
  return value->get<std::string>();
}

std::vector<double> ModelConfig::numbers(std::string_view key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array() || !std::ranges::all_of(*list, &Json::is_number)) {
    refuse(key, "it must be a list of numbers");
  }
  return list->get<std::vector<double>>();
}

std::vector<Index> ModelConfig::integers(std::string_view key, std::vector<Index> fallback,
                                         Range range) const {
  const Json* list = find(key);
  if (list == nullptr) return fallback;
  if (!is_short_list(*list) ||
      !std::ranges::all_of(*list, [&](const Json& value) { return is_within(value, range); })) {
    refuse(key, std::format("it must list 1 to {} whole numbers, each from {} to {}", kLongestList,
                            range.least, range.most));
  }
  return list->get<std::vector<Index>>();
}

std::vector<Index> ModelConfig::each(std::string_view key, std::size_t count, Index fallback,
                                     Range range) const {
  const Json* value = find(key);
  const bool listed = value != nullptr && value->is_array();
  std::vector<Index> values =
      listed ? integers(key, {}, range) : std::vector<Index>(count, integer(key, fallback, range));
  if (values.size() != count) refuse(key, std::format("it must be one number or a list of {}", count));
  return values;
}

Index ModelConfig::position(std::string_view key, Choices names) const {
  return position_of(*this, key, settings_->at(key), names);
}

std::vector<Index> ModelConfig::positions(std::string_view key, Choices names) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  if (!is_short_list(*list)) refuse(key, std::format("it must list 1 to {} names", kLongestList));
  std::vector<Index> result;
  for (const Json& value : *list) result.push_back(position_of(*this, key, value, names));
  return result;
}

void ModelConfig::require(std::initializer_list<Fixed> settings) const {
  for (const auto& [key, json] : settings) {
    const Json* value = find(key);
    if (value == nullptr) continue;
    const auto matches = [wanted = Json::parse(json)](const Json& entry) { return entry == wanted; };
    if (!(is_short_list(*value) ? std::ranges::all_of(*value, matches) : matches(*value))) {
      refuse(key, std::format("Brume implements only {}", json));
    }
  }
}

void ModelConfig::refuse(std::string_view key, std::string_view reason) const {
  const std::string value = settings_->contains(key) ? settings_->at(key).dump() : "left at its default";
  fail<InputError>("{}: {} is {:.200}, but {}.", name_, key, value, reason);
}

}  // namespace brume
