// The run's problems, or the verdict that it has none.
#include <cctype>
#include <format>

#include "monitor/report/sections.h"

namespace brume::report {
namespace {

constexpr std::size_t kLongestKey = 61;
constexpr std::size_t kLongestCode = 200;

// What stands between the backticks that `text` starts with, if it does.
std::string_view quoted_at_start(std::string_view text) {
  if (!text.starts_with('`')) return {};
  const std::size_t length = text.substr(1, kLongestCode + 1).find('`');
  return length == std::string_view::npos ? "" : text.substr(1, length);
}

// The key=value that `text` starts with, if it does, without the punctuation of the sentence around it.
std::string_view setting_at_start(std::string_view text) {
  if (text.empty() || text.front() < 'a' || text.front() > 'z') return {};
  const std::size_t equals = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.");
  if (equals > kLongestKey || text[equals] != '=') return {};
  std::string_view value = text.substr(equals + 1, kLongestCode + 1);
  value = value.substr(0, value.find_first_of(" \t\n\v\f\r"));
  const std::size_t last = value.find_last_not_of(".,;:)");
  return last == std::string_view::npos ? "" : text.substr(0, equals + last + 2);
}

// Sets apart what can be typed: a key=value, or anything between backticks.
Html with_code(std::string_view text) {
  const auto is_of_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  Html html;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view quoted = quoted_at_start(text.substr(at));
    const bool starts_word = at == 0 || !is_of_word(text[at - 1]);
    const std::string_view code = quoted.empty() && starts_word ? setting_at_start(text.substr(at)) : quoted;
    if (code.empty()) {
      ++at;
      continue;
    }
    html += text.substr(0, at);
    html += element("code", {}, {code});
    text.remove_prefix(at + code.size() + (quoted.empty() ? 0 : 2));
    at = 0;
  }
  html += text;
  return html;
}

Html paragraph(std::string_view kind, std::string_view text) {
  if (text.empty()) return {};
  return element("p", {{"class", kind}, {"dir", "auto"}}, {with_code(shortened(text, kLongestParagraph))});
}

Html without_findings(const History& history) {
  if (history.state == History::State::Failed || history.state == History::State::Vanished) {
    for (const std::vector<Attempt>& host : history.hosts)
      if (!host.empty() && host.back().ending && !host.back().ending->message.empty())
        return paragraph("verdict failed", host.back().ending->message);
    return paragraph("verdict failed", "The run ended early, and its records do not say why.");
  }
  if (history.steps_done == 0) return paragraph("verdict", "Nothing to judge before the first step.");
  return paragraph("verdict calm",
                   history.state == History::State::Running ? "No problems so far." : "No problems found.");
}

}  // namespace

Html finding_list(const History& history, std::span<const Finding> findings) {
  if (findings.empty()) return without_findings(history);
  Html items;
  for (Index number = 1; const Finding& finding : findings) {
    items += element("li", {{"id", std::format("finding-{}", number++)}},
                     {element("h3", {{"dir", "auto"}}, {shortened(finding.title, kLongestName)}),
                      paragraph("evidence", finding.evidence), paragraph("remedy", finding.remedy)});
  }
  return element("ol", {{"class", "findings"}}, {items});
}

}  // namespace brume::report
