// Whether the model learns what it should. A pretrained model's loss hardly falls in a healthy run, and no
// single step's says anything, so each finding needs a change that is both large and far beyond the noise.
#include <cmath>
#include <set>

#include "base/shell_word.h"
#include "config/usual_rates.h"
#include "monitor/loss_trend.h"
#include "monitor/metrics.h"
#include "monitor/statistics.h"
#include "monitor/symptoms.h"

namespace brume {
namespace {

using Stretch = LossTrend::Stretch;

bool is_lost(const Point& point) { return !std::isfinite(point.value); }

std::vector<Point> finite_evaluations(const History& history) {
  std::vector<Point> points = history.series(kEvaluationLoss);
  std::erase_if(points, is_lost);
  return points;
}

// In the unit that the run's length is given in, since the two keys exclude each other.
std::string length_key(const History& history, Index steps) {
  const std::optional<Index> epochs = history.options.num_train_epochs;
  if (!epochs) return std::format("max_train_steps={}", steps);
  return std::format("num_train_epochs={}",
                     ceil_div(*epochs * steps, std::max<Index>(history.total_steps, 1)));
}

// The earlier stretch that the tail is most surely worse than.
std::optional<Stretch> better_times(const LossTrend& trend, const Options& options) {
  constexpr Index kShort = 8;
  if (trend.size() < 4) return std::nullopt;
  const Stretch tail = trend.tail();
  const bool is_blind = trend.is_blind();
  // Without shuffling, the samples themselves may grow harder.
  const double least_ratio = options.enable_data_shuffling || is_blind ? 1.5 : 4;
  std::optional<Stretch> best;
  double surest = 0;
  for (Index length = 1; length <= tail.begin; length *= 2) {
    // A few low steps may be easy samples, unless they were the first, and the model now knows nothing.
    if (length < kShort && !is_blind) continue;
    const Index last_begin = length < std::max(kShort, trend.size() / 50) ? 0 : tail.begin - length;
    for (Index begin = 0; begin <= last_begin; begin += std::max<Index>(length / 2, 1)) {
      const LossTrend::Change change = trend.change({begin, begin + length}, tail);
      const bool is_sure = change.sureness() > (length < kShort ? 4 : 6) || (is_blind && change.ratio() > 10);
      if (change.ratio() < least_ratio || !is_sure || change.sureness() <= surest) continue;
      surest = change.sureness();
      best = {begin, begin + length};
    }
  }
  return best;
}

std::string gentler_options(const History& history, Index onset) {
  const Options& options = history.options;
  if (onset == 0 && is_lost(history.series("learning/loss").front()))
    return "No weight had changed yet, so the model's files or the first samples are at fault. dump_dir=dump "
           "writes out what the model got.";
  std::string remedy = std::format("Start again under another run_name, with learning_rate={:.2g}",
                                   lower_learning_rate(options));
  if (options.warmup_steps_fraction == 0) remedy += " warmup_steps_fraction=0.05";
  if (options.max_grad_norm <= 0) remedy += " max_grad_norm=1";
  remedy += '.';
  if (const auto after = history.saves.upper_bound(onset); after != history.saves.begin())
    remedy += std::format(" The last save before it is {}.", std::prev(after)->second);
  return remedy;
}

std::optional<Finding> divergence(const History& history, const LossTrend& trend) {
  const std::vector<Point>& norms = history.series("learning/grad_norm");
  const auto lost = std::ranges::find_if_not(std::views::reverse(norms), is_lost).base();  // up to the end
  const bool has_ended = history.ending && history.ending->status == DivergedError("").exit_status();
  const bool is_stuck = norms.end() - lost >= (has_ended ? 1 : 3) && !history.series("learning/loss").empty();
  // What a model knew before it blew up is lost, though its loss may come down again.
  const std::optional<Stretch> blow_up = trend.blow_up();
  const std::optional<Stretch> low =
      blow_up ? Stretch{blow_up->begin / 2, blow_up->begin} : better_times(trend, history.options);
  if (!low && !is_stuck) return std::nullopt;

  Index onset = is_stuck ? lost->step : history.steps_done;
  std::string evidence;
  if (low) {
    const Stretch high = blow_up.value_or(trend.tail());
    onset = std::min(onset, trend.step_at(trend.start_of_rise(*low, high)));
    const LossTrend::Change change = trend.change(*low, high);
    const auto middle = [&](Stretch stretch) { return trend.step_at((stretch.begin + stretch.end - 1) / 2); };
    const auto norm_in = [&](Stretch stretch) {
      const auto at = [&](Index step) { return std::ranges::lower_bound(norms, step, {}, &Point::step); };
      return median_of(std::span(at(trend.step_at(stretch.begin)), at(trend.step_at(stretch.end - 1) + 1)),
                       &Point::value);
    };
    evidence = std::format(
        "Allowing for timesteps, the loss rose from {:.3g} around step {} to {:.3g} around step {}, and the "
        "gradients' norm went from {:.3g} to {:.3g}.",
        change.before, middle(*low), change.after, middle(high), norm_in(*low), norm_in(high));
    if (blow_up) evidence += std::format(" The loss is now {:.3g}.", trend.change(*low, trend.tail()).after);
    if (trend.is_blind()) evidence += " The model does no better than predicting zeros.";
  }
  if (is_stuck)
    evidence += std::format("{}From step {} on, the loss or its gradients were not finite.", low ? " " : "",
                            lost->step);
  return Finding{"divergence", std::format("Training diverged at step {}", onset), evidence,
                 gentler_options(history, onset), onset};
}

std::optional<Finding> skipped_steps(const History& history) {
  const std::vector<Point>& norms = history.series("learning/grad_norm");
  const auto first = std::ranges::find_if(norms, is_lost);
  if (first == norms.end()) return std::nullopt;
  return Finding{"skipped_steps", "Some steps changed nothing",
                 std::format("The loss or its gradients were not finite in {} of {} steps, first in step {}.",
                             std::ranges::count_if(norms, is_lost), history.steps_done, first->step),
                 std::format("{} names their samples. Remove any that recur, or else lower learning_rate.",
                             (history.folder / log_of_host(0)).string()),
                 first->step};
}

// A level loss is normal in fine-tuning. It is a fault only where something else shows that nothing is
// learnt.
std::optional<Finding> flat_loss(const History& history, const LossTrend& trend) {
  const Options& options = history.options;
  const Index size = trend.size();
  if (size < 20) return std::nullopt;
  const LossTrend::Change change = trend.change({0, size / 4}, {size - (size / 4), size});
  const std::vector<Point> evaluations = finite_evaluations(history);
  if ((change.ratio() < 0.97 && change.sureness() < -3) ||
      (!evaluations.empty() && evaluations.back().value < 0.99 * evaluations.front().value))
    return std::nullopt;

  // Adam moves a weight by about its learning rate in a step, at most.
  const double usual_rate = usual_learning_rate(options);
  double rate = options.learning_rate;  // which may have been higher before a resume
  for (const Point& point : history.series("learning/current_learning_rate"))
    rate = std::max(rate, point.value);
  const double reach = rate * static_cast<double>(history.total_steps);
  const auto [cause, remedy] = [&] -> std::pair<std::string, std::string> {
    const std::vector<Point>& norms = history.series("learning/grad_norm");
    if (!norms.empty() && median_of(norms, &Point::value) == 0)
      return {"The gradients are zero.",
              "Check that masks leave something to learn, and lora_targets. `brume check --overfit` tries a "
              "set-up in minutes."};
    if (options.optimizer != Options::Optimizer::Prodigy && reach < 10 * usual_rate)
      return {
          std::format("At a learning rate of {:g}, no weight can move by more than {:.2g} in the whole run.",
                      rate, reach),
          std::format("Start again under another run_name, with learning_rate={:g}.", usual_rate)};
    if (trend.is_blind() && size >= 200)
      return {"The model is still no better than one that predicts zeros.",
              std::format("Try learning_rate={:.2g} with `brume check --overfit`, and look at the samples in "
                          "report.html.",
                          options.learning_rate < 1e-3 ? higher_learning_rate(options)
                                                       : lower_learning_rate(options))};
    return {};
  }();
  if (cause.empty()) return std::nullopt;
  return Finding{"flat_loss", "The model is not learning",
                 std::format("Allowing for timesteps, the loss was {:.3g} in the first quarter of {} steps "
                             "and {:.3g} in the last. {}",
                             change.before, history.steps_done, change.after, cause),
                 remedy};
}

std::optional<Finding> underfitting(const History& history, const LossTrend& trend) {
  constexpr double kSteepFall = 0.85;  // from the run's third quarter to its fourth
  const Index size = trend.size();
  if (history.state != History::State::Finished || size < 40 || history.steps_done < history.total_steps)
    return std::nullopt;
  const LossTrend::Change change = trend.change({size / 2, size * 3 / 4}, {size * 3 / 4, size});
  const std::vector<Point> evaluations = finite_evaluations(history);
  const bool only_memorises = !evaluations.empty() && std::ranges::min(evaluations, {}, &Point::value).step !=
                                                          evaluations.back().step;
  if (change.ratio() > kSteepFall || change.sureness() > -4 || only_memorises) return std::nullopt;
  const std::string longer = length_key(history, 2 * history.total_steps);
  const std::string remedy =
      history.newest_checkpoint < history.steps_done
          ? std::format(
                "Train for longer: set {} and another run_name, since this run has no checkpoint of its "
                "last step to continue from.",
                longer)
          : std::format("Train for longer: the same command with {} continues it{}.", longer,
                        history.options.lr_schedule == Options::LrSchedule::Constant
                            ? ""
                            : ", at the rate that the longer schedule has by then");
  return Finding{"underfitting", "The run ended while the model was still learning fast",
                 std::format("Allowing for timesteps, the loss fell by {:.0f}% from the third quarter of the "
                             "run to the last, from {:.3g} to {:.3g}.",
                             100 * (1 - change.ratio()), change.before, change.after),
                 remedy};
}

std::string way_back(const History& history, std::span<const Point> evaluations, Index best_steps) {
  const auto loss_after = [&](Index steps) {
    return std::ranges::min(evaluations, {},
                            [&](const Point& point) { return std::abs(point.step + 1 - steps); })
        .value;
  };
  const std::string again = length_key(history, best_steps);
  const auto saves = std::views::keys(history.saves);
  const Index kept = saves.empty() ? 0 : std::ranges::min(saves, {}, [&](Index steps) {
    return std::pair(loss_after(steps), std::abs(steps - best_steps));
  });
  if (saves.empty() || loss_after(kept) >= evaluations.back().value)
    return std::format(
        "No save from then is left. Train again under another run_name with {}, or with "
        "early_stopping_patience=3, which keeps the best.",
        again);
  const std::string& save = history.saves.at(kept);
  return std::format(
      "The best {} that is left is from step {}, near a loss of {:.4g}: {}. Next time, set {} or "
      "early_stopping_patience=3, or add data.",
      history.options.trains_lora() ? "LoRA" : "checkpoint", kept, loss_after(kept),
      history.options.trains_lora()
          ? "use " + save
          : std::format("`brume export {} best` makes a model of it", shell_word(save)),
      again);
}

// Evaluations have fixed noise and timesteps, so all that shakes them is the weights' own jitter.
std::optional<Finding> overfitting(const History& history, const LossTrend& trend) {
  const std::vector<Point> evaluations = finite_evaluations(history);
  if (evaluations.size() < 4 || history.options.early_stopping_patience || trend.size() < 8)
    return std::nullopt;
  const Point best = std::ranges::min(evaluations, {}, &Point::value);
  const std::vector bends(std::from_range,
                          std::views::adjacent_transform<3>(evaluations, [](Point a, Point b, Point c) {
                            return std::abs(a.value - (2 * b.value) + c.value);
                          }));
  const double jitter = median_of(bends) * 0.6;  // their median is 1.65 deviations
  const double lately = std::ranges::min(std::span(evaluations).last(2), {}, &Point::value).value;
  if (lately - best.value < std::max(0.02 * best.value, 4 * jitter)) return std::nullopt;

  const Index then = std::clamp<Index>(trend.place_of(best.step), 1, trend.size());
  const LossTrend::Change change = trend.change({then - ceil_div(then, 4), then}, trend.tail());
  if (change.sureness() > 3) return std::nullopt;  // it is worse on all samples
  return Finding{"overfitting", std::format("The model has been overfitting since step {}", best.step + 1),
                 std::format("The evaluation loss was lowest after {} steps, at {:.4g}, and has risen by "
                             "{:.0f}% to {:.4g}. The training loss meanwhile went from {:.3g} to {:.3g}.",
                             best.step + 1, best.value, 100 * ((evaluations.back().value / best.value) - 1),
                             evaluations.back().value, change.before, change.after),
                 way_back(history, evaluations, best.step + 1), best.step};
}

std::optional<Finding> leakage(const History& history) {
  if (history.overlaps.empty()) return std::nullopt;
  const std::set<std::string> shared(std::from_range,
                                     std::views::transform(history.overlaps, &Overlap::evaluated));
  const auto& [trained, evaluated] = history.overlaps.front();
  return Finding{
      "leakage", "The model seems to train on its evaluation samples",
      std::format("{} of them {} the same picture as a training sample. For example, {} matches {}. The "
                  "evaluation loss is then too low, and cannot show overfitting.",
                  shared.size(), shared.size() == 1 ? "shows" : "show", evaluated, trained),
      std::format(
          "Remove the copies, which the "
          "'overlap' lines of {} list, or let `brume preprocess` divide the data with split_eval=true.",
          (history.folder / journal_of_host(0)).string())};
}

}  // namespace

void examine_learning(const History& history, std::vector<Finding>& findings) {
  const LossTrend trend(history);
  const auto add = [&](const std::optional<Finding>& finding) {
    if (finding) findings.push_back(*finding);
    return finding.has_value();
  };
  // Each of these would explain the signs of those after it.
  if (!add(divergence(history, trend))) {
    add(skipped_steps(history));
    std::ignore = add(overfitting(history, trend)) || add(flat_loss(history, trend)) ||
                  add(underfitting(history, trend));
  }
  add(leakage(history));
}

}  // namespace brume
