#include "jobs/check_report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/memory.h"
#include "jobs/printing.h"
#include "monitor/report/numbers.h"

namespace brume {
namespace {

using OrderedJson = nlohmann::ordered_json;

std::string describe_flops(double flops) {
  for (const auto& [unit, prefix] : {std::pair(1e15, 'P'), {1e12, 'T'}, {1e9, 'G'}})
    if (flops >= unit) return std::format("{} {}FLOP", report::figure(flops / unit), prefix);
  return report::figure(flops / 1e6) + " MFLOP";
}

std::string describe_time(double seconds) {
  if (seconds < 120) return std::format("{:.3g} s", seconds);
  if (seconds < 2 * 3600) return std::format("{:.0f} minutes", seconds / 60);
  return seconds < 2 * 86400 ? std::format("{:.1f} hours", seconds / 3600)
                             : std::format("{:.1f} days", seconds / 86400);
}

std::string row(std::string_view name, Index bytes, std::string_view note = "") {
  return paragraph(
      "  ", std::format("{:<24}{:>10}{}{}", name, describe_bytes(bytes), note.empty() ? "" : "  ", note));
}

std::string describe_data(const DataSummary& data, double samples_shown) {
  std::string text = data.description;
  if (data.likely_samples > 0 && samples_shown > 0)
    text += std::format(", for {}{} epochs", data.samples > 0 ? "" : "about ",
                        report::figure(samples_shown / static_cast<double>(data.likely_samples)));
  if (data.examined > 0 && data.examined != data.samples)
    text += std::format("; {} were examined", data.examined);
  for (const auto& [bucket, count] : data.buckets)
    text += std::format("\n{:>7} at {} x {}{}", count, bucket.size.width, bucket.size.height,
                        bucket.frames > 1 ? std::format(", {} frames", bucket.frames) : "");
  return paragraph("Data:     ", text);
}

std::string describe_memory(const Forecast& forecast) {
  const auto [weights, gradients, optimizer, activations] = forecast.training;
  std::string text = "\nMemory on each device:\n" + row("weights", weights) + row("gradients", gradients) +
                     row("optimiser", optimizer) + row("activations and batch", activations) +
                     row("total", forecast.training.total()) + row("available", forecast.room);
  if (forecast.encoding > 0) text += row("while encoding", forecast.encoding, "in place of the total");
  if (forecast.previews > 0) text += row("while previewing", forecast.previews, "in place of the total");
  text += row(
      "peak", forecast.peak,
      forecast.program > 0 ? std::format("with {} for the program", describe_bytes(forecast.program)) : "");
  text += "The largest buffers:\n";
  for (const auto& [name, bytes] : forecast.largest_buffers)
    text += paragraph("  ", std::format("{:>10}  {}", describe_bytes(bytes), name));
  return text;
}

std::string describe_disks(std::span<const DiskNeed> disks) {
  std::string text = disks.empty() ? "" : "\nDisk:\n";
  for (const DiskNeed& need : disks)
    text += paragraph(
        "  ",
        std::format("{:>10}  {}, in {}{}", describe_bytes(need.most()), need.purpose, need.folder.string(),
                    free_bytes(need.folder)
                        .transform([](Index free) { return std::format(" ({} free)", describe_bytes(free)); })
                        .value_or("")));
  return text;
}

}  // namespace

bool CheckReport::passes() const { return std::ranges::none_of(problems, &Problems::Problem::stops); }

std::string CheckReport::as_text() const {
  std::string text;
  if (!model.empty())
    text +=
        paragraph("Model:    ", std::format("{}; {} weights train", model, report::grouped(trained_weights)));
  if (data) text += describe_data(*data, static_cast<double>(steps) * static_cast<double>(batch));
  if (forecast) {
    text += paragraph("Steps:    ", std::format("{} to go, each a batch of {} that takes {}", steps, batch,
                                                describe_flops(forecast->flops)));
    if (const std::optional<double> seconds = forecast->step_seconds)
      text += paragraph("Time:     ",
                        std::format("about {} a step and {} in all, {}", describe_time(*seconds),
                                    describe_time(*seconds * static_cast<double>(steps)), forecast->basis));
  }
  if (overfitting && overfitting->has_learnt)
    text += paragraph("Learning: ", std::format("on one batch, the loss fell from {:.4g} to {:.4g} in {}",
                                                overfitting->first_loss, overfitting->last_loss,
                                                report::counted(overfitting->steps, "step")));
  if (forecast) text += describe_memory(*forecast);
  text += describe_disks(disks);

  for (const bool stops : {false, true})
    for (const Problems::Problem& problem : problems)
      if (problem.stops == stops) text += '\n' + paragraph(stops ? "error: " : "warning: ", problem.message);
  const Index errors = std::ranges::count(problems, true, &Problems::Problem::stops);
  const Index warnings = std::ssize(problems) - errors;
  if (problems.empty()) return text + "\nNo problems found.\n";
  return text +
         std::format("\nThe run {} start: {} and {}.{}\n", passes() ? "can" : "cannot",
                     report::counted(errors, "error"), report::counted(warnings, "warning"),
                     passes() || forecast ? "" : " Memory and time can be told once these are mended.");
}

std::string CheckReport::as_json() const {
  OrderedJson all{{"format_version", 1},
                  {"passes", passes()},
                  {"problems", OrderedJson::array()},
                  {"downloads", OrderedJson::array()},
                  {"disk", OrderedJson::array()}};
  for (const auto& [area, message, stops] : problems)
    all["problems"].push_back({{"level", stops ? "error" : "warning"}, {"area", area}, {"message", message}});
  for (const auto& [name, bytes, destination] : downloads)
    all["downloads"].push_back({{"name", name}, {"bytes", bytes}});
  for (const DiskNeed& need : disks)
    all["disk"].push_back({{"purpose", need.purpose},
                           {"folder", need.folder},
                           {"bytes", need.most()},
                           {"free_bytes", free_bytes(need.folder)}});
  if (!hardware.empty()) all["hardware"] = hardware;
  if (!model.empty()) all["model"] = {{"description", model}, {"trained_weights", trained_weights}};
  if (data) {
    all["data"] = {{"description", data->description},
                   {"samples", data->samples},
                   {"examined", data->examined},
                   {"shared_with_evaluation", data->overlaps.size()},
                   {"buckets", OrderedJson::array()}};
    for (const auto& [bucket, count] : data->buckets)
      all["data"]["buckets"].push_back({{"width", bucket.size.width},
                                        {"height", bucket.size.height},
                                        {"frames", bucket.frames},
                                        {"samples", count}});
  }
  if (forecast) {
    const auto [weights, gradients, optimizer, activations] = forecast->training;
    all["memory"] = {{"weights", weights},
                     {"gradients", gradients},
                     {"optimiser", optimizer},
                     {"activations", activations},
                     {"total", forecast->training.total()},
                     {"available", forecast->room},
                     {"while_encoding", forecast->encoding},
                     {"while_previewing", forecast->previews},
                     {"program", forecast->program},
                     {"peak", forecast->peak}};
    for (const auto& [name, bytes] : forecast->largest_buffers)
      all["memory"]["largest_buffers"].push_back({{"name", name}, {"bytes", bytes}});
    all["work"] = {{"steps", steps},
                   {"batch", batch},
                   {"flops_per_step", forecast->flops},
                   {"seconds_per_step", forecast->step_seconds},
                   {"seconds", forecast->step_seconds.transform(
                                   [&](double each) { return each * static_cast<double>(steps); })}};
  }
  if (overfitting)
    all["overfit"] = {{"learnt", overfitting->has_learnt},
                      {"steps", overfitting->steps},
                      {"first_loss", overfitting->first_loss},
                      {"last_loss", overfitting->last_loss}};
  return all.dump(2, ' ', false, OrderedJson::error_handler_t::replace) + '\n';
}

}  // namespace brume
