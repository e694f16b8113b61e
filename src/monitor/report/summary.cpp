// What a glance should tell: the run's state and its key figures.
#include <algorithm>
#include <cmath>
#include <format>

#include "engine/memory.h"
#include "monitor/report/numbers.h"
#include "monitor/report/sections.h"
#include "monitor/state_name.h"

namespace brume::report {
namespace {

constexpr std::size_t kRecentSteps = 100;

Series recent(Series points) { return points.last(std::min(points.size(), kRecentSteps)); }

double total(Series points) {
  double sum = 0;
  for (const Point& point : points)
    if (std::isfinite(point.value)) sum += point.value;
  return sum;
}

std::string times(const History& history, const Measures& measures) {
  double spent = 0;
  if (!history.hosts.empty())
    for (const Attempt& attempt : history.hosts.front()) spent += attempt.last_heard - attempt.started;
  std::string text = spent > 0 ? duration(spent) : "";
  if (history.state != History::State::Running) return text.empty() ? text : "ran for " + text;
  if (!text.empty()) text += " so far";
  const Series latest = recent(measures.step_seconds);
  const double left = total(latest) / latest.size() * (history.total_steps - history.steps_done);
  if (left > 0) text += std::format("{}about {} left", text.empty() ? "" : " · ", duration(left));
  return text;
}

Html fact(std::string_view name, std::string_view value) {
  if (value.empty()) return {};
  return element(
      "div", {},
      {element("dt", {}, {name}), element("dd", {{"dir", "auto"}}, {shortened(value, kLongestName)})});
}

Html key_figure(std::string_view name, std::string_view value, std::string_view remark) {
  return element(
      "div", {},
      {element("dt", {}, {name}), element("dd", {{"class", "value"}}, {value}), element("dd", {}, {remark})});
}

Html loss_figure(const Measures& measures) {
  const Series curve = measures.loss_trend;
  if (curve.empty()) return {};
  const double start = typical(curve.first(ceil_div(std::ssize(curve), 50)));
  const bool compares = curve.size() > 1 && std::isfinite(start);
  return key_figure("Loss, smoothed", figure(curve.back().value),
                    compares ? std::format("{} at the start", figure(start)) : "");
}

Html evaluation_figure(const Measures& measures) {
  const std::optional best = lowest(measures.evaluations);
  if (!best) return {};
  return key_figure("Best evaluation", figure(best->value), "after " + counted(best->step, "step"));
}

Html speed_figure(const History& history, const Measures& measures) {
  const double seconds = typical(recent(measures.step_seconds));
  if (!(seconds > 0)) return {};
  return key_figure("Step time", duration(seconds), figure(history.batch / seconds) + " samples a second");
}

Html utilisation_figure(const History& history) {
  const double share = typical(recent(history.series("perf/utilisation")));
  const double speed = typical(recent(history.series("perf/per_device_tflops_per_sec")));
  if (!(share > 0)) return {};
  const std::string rate = speed < 1 ? figure(1000 * speed) + " GFLOP/s" : figure(speed) + " TFLOP/s";
  return key_figure("Utilisation", std::format("{:.0f}%", 100 * share), speed > 0 ? rate + " a device" : "");
}

Html memory_figure(const History& history) {
  const auto bytes = [](const Point& point) { return describe_bytes(std::llround(1e9 * point.value)); };
  const std::optional device = highest(history.series("memory/device_peak_gb")).transform(bytes);
  const std::optional host = highest(history.series("memory/host_gb")).transform(bytes);
  if (device) return key_figure("Peak device memory", *device, host ? *host + " on the host" : "");
  return host ? key_figure("Peak memory", *host, "on the host") : Html();
}

Html samples_figure(const History& history) {
  const double seen = static_cast<double>(history.steps_done) * history.batch;
  if (seen <= 0) return {};
  return key_figure("Samples seen", seen < 1e5 ? grouped(std::llround(seen)) : abbreviated(seen),
                    history.samples > 0 ? figure(seen / history.samples) + " epochs" : "");
}

}  // namespace

Html header(const History& history, const Measures& measures) {
  const std::string_view state = name_of(history.state);
  const double share =
      std::clamp(100.0 * history.steps_done / std::max<Index>(history.total_steps, 1), 0.0, 100.0);
  const std::string weights =
      history.trained_weights > 0 ? abbreviated(history.trained_weights) + " weights" : "";
  return element(
      "header", {{"class", state}},
      {element("p", {{"class", "brand"}}, {"Brume training report"}),
       element("div", {{"class", "name"}},
               {element("h1", {{"dir", "auto"}}, {shortened(history.options.run_name, kLongestName)}),
                element("span", {{"class", "state"}}, {state})}),
       element("div", {{"class", "bar"}}, {element("div", {{"style", std::format("width:{:.1f}%", share)}})}),
       element("div", {{"class", "progress"}},
               {element("p", {}, {shortened(describe_state(history), kLongestName)}),
                element("p", {}, {times(history, measures)})}),
       element("dl", {{"class", "facts"}},
               {fact("Model", history.model), fact("Training", weights), fact("Data", history.data),
                fact("Batch", history.batch > 0 ? counted(history.batch, "sample") : ""),
                fact("Hardware", history.hardware)})});
}

Html key_figures(const History& history, const Measures& measures) {
  Html html;
  for (const Html& part :
       {loss_figure(measures), evaluation_figure(measures), samples_figure(history),
        speed_figure(history, measures), utilisation_figure(history), memory_figure(history)})
    html += part;
  return html.empty() ? html : element("dl", {{"class", "figures"}}, {html});
}

}  // namespace brume::report
