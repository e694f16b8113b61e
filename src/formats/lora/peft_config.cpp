#include "formats/lora/peft_config.h"

#include <unicode/regex.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/lora/factors.h"
#include "formats/lora/names.h"

namespace brume::lora {
namespace {

constexpr double kUsualAlpha = 8;  // PEFT's default
constexpr double kLargestAlpha = 1e9;
constexpr std::size_t kMostPatterns = 10'000;
constexpr std::size_t kLongestPattern = 1'000;
constexpr int kLongestMatch = 20;                   // in ICU's steps, of a few milliseconds at most
constexpr std::chrono::seconds kLongestSearch(30);  // for all patterns and layers together

// These ways to start a LoRA also change its base, which PEFT does again on loading.
constexpr std::array kChangesBase{"pissa", "olora", "corda", "loftq", "lora_ga"};

// A key of alpha_pattern: a regular expression for the end of a layer's name, from a dot or from its start.
class Pattern {
 public:
  explicit Pattern(std::string text) : text_(std::move(text)) {
    const std::string_view body = std::string_view(text_).substr(text_.starts_with('^') ? 1 : 0);
    if (!body.contains('\\') && body.find_first_of("^$*+?()[]{}|") == std::string_view::npos) return;
    UErrorCode status = text_.size() > kLongestPattern ? U_REGEX_PATTERN_TOO_BIG : U_ZERO_ERROR;
    expression_.reset(
        icu::RegexPattern::compile(icu::UnicodeString::fromUTF8(R"((?:.*\.)?(?:)" + text_ + ')'), 0, status));
    check(status);
  }

  [[nodiscard]] bool matches(std::string_view layer) const {
    if (!expression_) {  // most are plain names, and there may be one for every layer
      if (text_.starts_with('^')) return layer == std::string_view(text_).substr(1);
      return layer == text_ || (layer.ends_with(text_) && layer[layer.size() - text_.size() - 1] == '.');
    }
    UErrorCode status = U_ZERO_ERROR;
    const icu::UnicodeString name = icu::UnicodeString::fromUTF8(layer);
    const std::unique_ptr<icu::RegexMatcher> matcher(expression_->matcher(name, status));
    check(status);
    matcher->setTimeLimit(kLongestMatch, status);
    const bool found = matcher->matches(status) != 0;
    check(status);
    return found;
  }

 private:
  void check(UErrorCode status) const {
    if (status > U_ZERO_ERROR) fail("the pattern {:.80?} gives {}", text_, u_errorName(status));
  }

  std::string text_;
  std::unique_ptr<icu::RegexPattern> expression_;
};

struct Settings {
  double alpha = kUsualAlpha;
  bool rank_stabilised = false;
  std::vector<std::pair<Pattern, double>> alphas;
};

void check_start(const std::string& method) {
  if (std::ranges::none_of(kChangesBase, [&](const char* name) { return method.starts_with(name); })) return;
  fail("init_lora_weights is {:.30}, which changes the base model too. Have PEFT save it as a plain LoRA",
       method);
}

double read_alpha(const Json& value, std::string_view key) {
  if (!value.is_number() || std::abs(value.get<double>()) > kLargestAlpha)
    fail("{:.200} is {:.40}, which is no alpha", key, value.dump());
  return value;
}

std::string settings_of(const std::string& where) {
  return std::format("The PEFT settings (metadata or adapter_config.json) of {}", where);
}

[[noreturn]] void unusable(const std::string& where, const std::exception& problem) {
  fail<InputError>("{} cannot be used: {:.300}.", settings_of(where), problem.what());
}

}  // namespace

struct PeftConfig::Parts {
  std::string where;
  std::map<std::string, Settings> settings;  // under "" where the keys name no part
  std::chrono::nanoseconds searched{};
};

PeftConfig::PeftConfig(const StoredTensors& stored) : parts_(std::make_shared<Parts>(stored.where)) {
  const auto text = stored.metadata.find(kPeftConfigKey);
  if (text == stored.metadata.end()) return;
  const Json config = parse_json(text->second, settings_of(stored.where));
  try {
    for (const auto& [key, value] : config.get_ref<const Json::object_t&>()) {
      if (value.is_null()) continue;
      const std::size_t dot = key.find('.');
      const std::string_view name = std::string_view(key).substr(dot + 1);
      Settings& settings = parts_->settings[dot == std::string::npos ? "" : key.substr(0, dot)];
      if (name == "lora_alpha") settings.alpha = read_alpha(value, key);
      if (name == "use_rslora") settings.rank_stabilised = value;
      if (name == "init_lora_weights" && value.is_string()) check_start(value);
      if (name != "alpha_pattern") continue;
      if (value.size() > kMostPatterns) fail("they have {} patterns", value.size());
      for (const auto& [pattern, alpha] : value.get_ref<const Json::object_t&>())
        settings.alphas.emplace_back(Pattern(pattern), read_alpha(alpha, pattern));
    }
  } catch (const std::exception& problem) {
    unusable(stored.where, problem);
  }
}

double PeftConfig::scale(const std::string& part, const std::string& layer, Index rank) try {
  const auto found = parts_->settings.find(parts_->settings.contains(part) ? part : "");
  if (found == parts_->settings.end()) return 1;
  const Settings& settings = found->second;
  const std::string shorter = without_clip_prefix(layer);
  const auto start = std::chrono::steady_clock::now();
  const auto own = std::ranges::find_if(settings.alphas, [&](const auto& entry) {
    return entry.first.matches(layer) || (shorter != layer && entry.first.matches(shorter));
  });
  parts_->searched += std::chrono::steady_clock::now() - start;
  if (parts_->searched > kLongestSearch) fail("their patterns take over {} to match", kLongestSearch);
  const double alpha = own == settings.alphas.end() ? settings.alpha : own->second;
  return alpha / (settings.rank_stabilised ? std::sqrt(rank) : static_cast<double>(rank));
} catch (const Error& problem) {
  unusable(parts_->where, problem);
}

std::string peft_config_text(const Lora& lora) {
  Json config = Json::object();
  for (const auto& [part, layers] : lora) {
    if (layers.empty()) continue;
    const LoraLayer& usual = layers.begin()->second;
    config[part + ".r"] = rank_of(usual);
    config[part + ".lora_alpha"] = alpha_of(usual);
    for (const auto& [name, layer] : layers) {
      // Anchored, because Flux's "proj_out" is also the end of other layers' names.
      const std::string pattern = is_denoiser(part) ? '^' + name : without_clip_prefix(name);
      config[part + ".target_modules"].push_back(without_clip_prefix(name));
      if (rank_of(layer) != rank_of(usual)) config[part + ".rank_pattern"][pattern] = rank_of(layer);
      if (alpha_of(layer) != alpha_of(usual)) config[part + ".alpha_pattern"][pattern] = alpha_of(layer);
    }
  }
  return config.dump();
}

}  // namespace brume::lora
