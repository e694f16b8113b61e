#include <cmath>
#include <format>

#include "monitor/report.h"
#include "monitor/report/sections.h"
#include "monitor/utc_time.h"

namespace brume {
namespace {

using report::element;
using report::Html;
using report::shortened;

#pragma GCC diagnostic ignored "-Wc++26-extensions"
// NOLINTNEXTLINE(modernize-avoid-c-arrays): the file gives the size
constexpr char kStyle[] = {
#embed "style.css" suffix(, 0)
};

constexpr auto kPolicy =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";
constexpr auto kRefreshSeconds = "30";
constexpr std::size_t kMostFindings = 30;

Html head(const History& history) {
  const bool is_running = history.state == History::State::Running;
  return element(
      "head", {},
      {Html::start_tag("meta", {{"charset", "utf-8"}}),
       Html::start_tag("meta", {{"http-equiv", "Content-Security-Policy"}, {"content", kPolicy}}),
       Html::start_tag("meta", {{"name", "viewport"}, {"content", "width=device-width, initial-scale=1"}}),
       is_running ? Html::start_tag("meta", {{"http-equiv", "refresh"}, {"content", kRefreshSeconds}})
                  : Html(),
       element("title", {}, {shortened(history.options.run_name, report::kLongestName), " · Brume"}),
       element("style", {}, {Html::verbatim(kStyle)})});
}

Html section(std::string_view id, std::string_view title, const Html& contents) {
  if (contents.empty()) return {};
  return element("section", {{"id", id}}, {element("h2", {}, {title}), contents});
}

Html footer(const History& history) {
  return element("footer", {},
                 {std::format("As of {} · Brume ", utc_time(std::llround(history.read_at))),
                  shortened(history.version, report::kLongestName)});
}

}  // namespace

std::string render_report(const History& history, std::span<const Finding> findings) {
  findings = findings.first(std::min(findings.size(), kMostFindings));
  const report::Measures measures(history);
  const Html contents =
      element("main", {},
              {report::key_figures(history, measures),
               section("findings", "Findings", report::finding_list(history, findings)),
               section("learning", "Learning", report::learning_curves(history, measures, findings)),
               section("previews", "Previews", report::previews(history)),
               section("seen", "What the model saw", report::contact_sheet(history)),
               section("machine", "Speed and memory", report::machine_curves(history, measures)),
               section("command", "Run it again", report::recipe(history)),
               section("options", "Options that differ from the defaults",
                       report::changed_options(history.options))});
  const Html body = element("body", {}, {report::header(history, measures), contents, footer(history)});
  return "<!DOCTYPE html>\n" + element("html", {{"lang", "en"}}, {head(history), body}).markup() + '\n';
}

}  // namespace brume
