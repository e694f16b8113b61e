#include "config/values.h"

#include <cmath>
#include <cstdlib>
#include <format>
#include <nlohmann/json.hpp>
#include <ranges>

#include "config/number.h"

namespace brume {
namespace {

// Also takes 1.0 and 1e4, but not 10.000, which is ten thousand in much of the world.
std::optional<Index> parse_whole_number(const std::string& text) {
  if (const auto exact = parse_number<Index>(text)) return exact;
  const auto real = parse_number<double>(text);
  if (!real || *real != std::trunc(*real) || std::abs(*real) > 0x1p53 || text.ends_with(".000"))
    return std::nullopt;
  return static_cast<Index>(*real);
}

template <class Number>
Number in_range(std::optional<Number> number, const Setting& setting, const Range& range) {
  if (number && range.contains(static_cast<double>(*number))) return *number;
  refuse(setting, std::format("{} is '{:.80}', but must be {}.", setting.key,
                              Codec<std::string>::read(setting), Codec<Number>::describe(range)));
}

void require_utf8(const std::string& text, const Setting& setting) {
  try {
    Codec<std::string>::write(text);
  } catch (const nlohmann::json::type_error&) {
    refuse(setting, std::format("the value of {} is not UTF-8 text. Save or type it as UTF-8.", setting.key));
  }
}

}  // namespace

std::string Codec<std::string>::read(const Setting& setting, const Range&) {
  if (std::holds_alternative<std::monostate>(setting.value)) return "";
  const auto* text = std::get_if<std::string>(&setting.value);
  if (!text) {
    refuse(setting,
           std::format("{} takes one value, not a list. Put text that has brackets in quotes.", setting.key));
  }
  require_utf8(*text, setting);
  return *text;
}

// A JSON string is a YAML string too.
std::string Codec<std::string>::write(const std::string& value) { return nlohmann::json(value).dump(); }

Path Codec<Path>::read(const Setting& setting, const Range&) {
  std::string text = Codec<std::string>::read(setting);
  const bool may_be_remote = setting.key != "pjrt_plugin";
  if (may_be_remote && (text.starts_with("gs://") || text.starts_with("hf://"))) return text;
  if (text.empty() || text.contains("://")) {
    refuse(setting, std::format("{} must be a path on this machine{}.", setting.key,
                                may_be_remote ? ", or start with gs:// or hf://" : ""));
  }
  return expand_tilde(text);
}

std::vector<std::string> Codec<std::vector<std::string>>::read(const Setting& setting, const Range&) {
  if (const auto* items = std::get_if<std::vector<std::string>>(&setting.value)) {
    for (const std::string& item : *items) require_utf8(item, setting);
    return *items;
  }
  const std::string only = Codec<std::string>::read(setting);
  return only.empty() ? std::vector<std::string>{} : std::vector{only};
}

std::string Codec<std::vector<std::string>>::write(const std::vector<std::string>& values) {
  std::vector<std::string> quoted(values.size());
  std::ranges::transform(values, quoted.begin(), Codec<std::string>::write);
  return '[' + joined(quoted) + ']';
}

double Codec<double>::read(const Setting& setting, const Range& range) {
  return in_range(parse_number<double>(Codec<std::string>::read(setting)), setting, range);
}

std::string Codec<double>::write(double value) {
  std::string text = std::format("{}", value);
  // Readers of YAML 1.1 take 1e-05 for text.
  if (text.contains('e') && !text.contains('.')) text.insert(text.find('e'), ".0");
  return text;
}

Index Codec<Index>::read(const Setting& setting, const Range& range) {
  return in_range(parse_whole_number(Codec<std::string>::read(setting)), setting, range);
}

template <class Number>
  requires std::is_arithmetic_v<Number>
std::vector<Number> Codec<std::vector<Number>>::read(const Setting& setting, const Range& range) {
  std::vector<Number> numbers;
  for (const std::string& listed : Codec<std::vector<std::string>>::read(setting, range)) {
    for (const auto item : std::views::split(listed, ',')) {  // "5,9" is two
      const std::string digits(std::from_range,
                               std::views::drop_while(item, [](char c) { return c == ' '; }));
      numbers.push_back(Codec<Number>::read({setting.key, digits, setting.where}, range));
    }
  }
  return numbers;
}

template <class Number>
  requires std::is_arithmetic_v<Number>
std::string Codec<std::vector<Number>>::write(const std::vector<Number>& values) {
  return '[' + joined({std::from_range, std::views::transform(values, Codec<Number>::write)}) + ']';
}

template struct Codec<std::vector<Index>>;
template struct Codec<std::vector<double>>;

void refuse_choice(const Setting& setting, const std::string& nearest, const std::string& all) {
  const std::string typed = Codec<std::string>::read(setting);
  const std::string word = lower_case(typed);
  if (setting.key.ends_with("_dtype") && (word == "float16" || word == "fp16" || word == "half")) {
    refuse(setting,
           std::format("{} cannot be float16, which overflows in these models and is only a format for "
                       "files. Use bfloat16, which takes the same memory.",
                       setting.key));
  }
  refuse(setting, std::format("{} cannot be '{:.80}'. Did you mean {}? The choices are {}.", setting.key,
                              typed, nearest, all));
}

bool is_unset(const Setting& setting, const Range& range, bool takes_text) {
  if (std::holds_alternative<std::monostate>(setting.value)) return true;
  const std::string text = lower_case(Codec<std::string>::read(setting));
  if (text.empty()) return !range.keeps_empty_text;
  if (takes_text) return false;
  const auto number = parse_number<double>(text);
  return number ? range.means_unset(*number) : text == "null" || text == "none" || text == "auto";
}

}  // namespace brume
