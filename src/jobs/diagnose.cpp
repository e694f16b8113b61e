#include <nlohmann/json.hpp>
#include <print>

#include "base/json.h"
#include "base/log.h"
#include "base/version.h"
#include "jobs/jobs.h"
#include "jobs/printing.h"
#include "monitor/bundle.h"
#include "monitor/report.h"
#include "monitor/secrets.h"

namespace brume {
namespace {

std::string as_text(const History& history, std::span<const Finding> findings) {
  std::string text = paragraph("", std::format("{}: {}.", history.folder.string(), describe_state(history)));
  if (history.hosts.empty()) text += "It has no journal, so only its metrics could be examined.\n";
  if (findings.empty()) text += "Nothing is wrong, as far as its records show.\n";
  for (const Finding& finding : findings)
    text += paragraph("", '\n' + finding.title) + paragraph("  Evidence: ", finding.evidence) +
            paragraph("  Remedy:   ", finding.remedy);
  return text;
}

std::string as_json(const History& history, std::span<const Finding> findings) {
  const std::string state = describe_state(history);
  Json all{{"format_version", 1},
           {"state", state.substr(0, state.find(','))},
           {"steps_done", history.steps_done},
           {"total_steps", history.total_steps},
           {"findings", Json::array()}};
  for (const auto& [kind, title, evidence, remedy, step] : findings)
    all["findings"].push_back(
        {{"kind", kind}, {"title", title}, {"evidence", evidence}, {"remedy", remedy}, {"step", step}});
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

// A run that was killed left one that says that it is running.
void renew_report(const History& history, std::span<const Finding> findings) try {
  if (history.state != History::State::Running)
    history.storage.write(history.folder / kReportFile, without_secrets(render_report(history, findings)));
} catch (const Error& problem) {
  log::info("{} stays as it is. {}", kReportFile, problem.what());
}

}  // namespace

void diagnose(const DiagnoseRequest& request) {
  const History history = read_history(expand_tilde(request.folder), Storage());
  const std::vector<Finding> findings = find_problems(history);
  std::print("{}", request.as_json ? as_json(history, findings) : as_text(history, findings));
  renew_report(history, findings);
  if (!request.bundles) return;
  const Path file = history.options.run_name + "-bundle.zip";
  write_bundle(file, history, std::format("brume {}\n{}", brume_version(), as_text(history, findings)));
  log::info(
      "Wrote {}. It has no secrets, weights or samples, but it has your prompts and the names of your files.",
      file.string());
}

}  // namespace brume
