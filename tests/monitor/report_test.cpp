#include "monitor/report.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "formats/text.h"
#include "formats/thumbnail.h"
#include "monitor/report/axis.h"
#include "monitor/report/markup.h"
#include "monitor/report/numbers.h"
#include "monitor/report/series.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Texts = std::vector<std::string>;

// All that lies between `before` and the next `after`.
Texts between(std::string_view page, std::string_view before, std::string_view after) {
  Texts found;
  for (const auto part : std::views::split(page, before) | std::views::drop(1))
    found.emplace_back(std::string_view(part).substr(0, std::string_view(part).find(after)));
  return found;
}

Index count(std::string_view page, std::string_view text) { return std::ssize(between(page, text, text)); }

Texts labels(const report::Axis& axis) {
  return std::ranges::to<Texts>(std::views::transform(axis.ticks, &report::Axis::Tick::label));
}

std::vector<Point> constant(Index steps, double value) {
  std::vector<Point> points(steps);
  for (Index step = 0; step < steps; ++step) points[step] = {step, value};
  return points;
}

class Report : public ::testing::Test {
 protected:
  // A file of noise, which does not compress.
  std::string picture(Index side = 8) {
    const Array levels(DType::U8, {side, side, 3});
    std::uint32_t state = 1;
    for (std::uint8_t& level : levels.values<std::uint8_t>())
      level = (state = (state * 1'664'525) + 1'013'904'223) >> 24U;
    const EncodedPicture encoded = make_thumbnail(levels, side, 1);
    const Path file = folder_ / (std::to_string(side) + encoded.extension);
    write_file(file, encoded.bytes);
    return file;
  }

  [[nodiscard]] std::string page() const { return render_report(history_, findings_); }
  [[nodiscard]] Texts charts() const { return between(page(), "<figcaption><h3>", "<"); }

  TempFolder folder_;
  History history_;
  std::vector<Finding> findings_;
};

TEST_F(Report, OfAnEmptyRunHasNoEmptyParts) {
  EXPECT_THAT(between(page(), "<h2>", "<"), ElementsAre("Findings"));
  EXPECT_THAT(page(), HasSubstr("Nothing to judge"));
}

TEST_F(Report, RefreshesOnlyWhileTheRunGoesOn) {
  using enum History::State;
  for (const History::State state : {Running, Finished, Stopped, Failed, Vanished}) {
    history_.state = state;
    EXPECT_EQ(count(page(), R"(http-equiv="refresh")"), state == Running ? 1 : 0);
    EXPECT_THAT(page(), HasSubstr(R"(http-equiv="Content-Security-Policy" content="default-src 'none';)"));
  }
}

TEST_F(Report, TellsTheTimeLeftWithoutCompiling) {
  history_.steps_done = 10;
  history_.total_steps = 100;
  history_.scalars = {{"perf/step_time_seconds", constant(10, 2)}, {"perf/compile_seconds", {{0, 50}}}};
  history_.scalars["perf/step_time_seconds"][0].value += 50;
  EXPECT_THAT(page(), HasSubstr("about 3 min 0 s left"));
  history_.state = History::State::Stopped;
  EXPECT_THAT(page(), Not(HasSubstr("s left")));
}

TEST_F(Report, IsCalmOnlyAboutAHealthyRun) {
  history_.steps_done = 5;
  history_.state = History::State::Finished;
  EXPECT_THAT(page(), HasSubstr("No problems found"));
  history_.state = History::State::Failed;
  history_.hosts = {{{.ending = Attempt::Ending{1, "The disk is full."}}}};
  EXPECT_THAT(page(), HasSubstr("The disk is full."));
  EXPECT_THAT(page(), Not(HasSubstr("No problems")));
}

TEST_F(Report, SetsApartWhatARemedySaysToType) {
  findings_ = {{.remedy = "Set learning_rate=1.5e-5, or seed=2. Then run `brume check <x>` (loss = 3)."}};
  EXPECT_THAT(between(page(), "<code>", "</code>"),
              ElementsAre("learning_rate=1.5e-5", "seed=2", "brume check &#60;x&#62;"));
}

TEST_F(Report, TakesNoOtherTextForCode) {
  findings_ = {{.remedy = "Seed=1, =2, seed=. or (a.b=3), then `` and é=4"}};
  EXPECT_THAT(between(page(), "<code>", "</code>"), ElementsAre("a.b=3"));
  EXPECT_THAT(page(), HasSubstr("Seed=1, =2, seed=. or (<code>a.b=3</code>), then `` and é=4"));
}

TEST_F(Report, SaysWhenItWasMade) {
  history_.read_at = 1e9;
  EXPECT_THAT(page(), HasSubstr("As of 2001-09-09 01:46:40 UTC"));
}

TEST_F(Report, DrawsTheCurvesThatHaveData) {
  for (const auto* name : {"learning/loss", "learning/grad_norm", "memory/host_gb"})
    history_.scalars[name] = constant(3, 1);
  EXPECT_THAT(charts(), ElementsAre("Loss", "Gradient norm", "Memory"));
  for (const auto* name : {"learning/eval_loss", "learning/eval_loss/500", "learning/current_learning_rate",
                           "perf/step_time_seconds", "perf/utilisation"})
    history_.scalars[name] = constant(3, 1);
  EXPECT_THAT(charts(), ElementsAre("Loss", "Evaluation loss", "Error by timestep", "Learning rate",
                                    "Gradient norm", "Step time", "Utilisation", "Memory"));
}

TEST_F(Report, CountsTheStepsBeforeTheBestEvaluation) {
  history_.scalars["learning/eval_loss"] = {{9, 0.5}, {19, 0.25}, {29, NAN}, {39, 0.3}};
  EXPECT_THAT(page(), HasSubstr("Lowest after 20 steps"));
}

TEST_F(Report, MarksAFindingAtItsStepAndBreaksTheCurveWhereItIsNotFinite) {
  history_.steps_done = 100;
  std::vector<Point>& losses = history_.scalars["learning/loss"] = constant(100, 1);
  for (Index step = 25; step < 50; ++step) losses[step].value = NAN;
  findings_ = {{.title = "Slow"}, {.title = "Diverged", .step = 25}};
  EXPECT_THAT(between(page(), R"(href="#finding-)", " x2"),
              ElementsAre(R"(2"><title>Diverged</title><line x1="25.00%")"));
  EXPECT_EQ(count(between(page(), R"(<path class="faint blue" d=")", "\"").at(0), "M"), 2);
  EXPECT_THAT(page(), HasSubstr(R"(<path class="gap" d="M25.00,0V100H50.00V0Z")"));
}

TEST_F(Report, PlacesAnyValueWithinItsChart) {
  const double infinity = INFINITY;
  for (const double first : {0.0, -1.0, 5e-324, 1.7e308, -1.7e308, infinity}) {
    for (const double second : {0.0, 1e-320, 1.0, 1.7e308, infinity * 0}) {
      for (const auto* name : {"learning/loss", "learning/grad_norm", "perf/step_time_seconds"})
        history_.scalars[name] = {{0, first}, {1, second}};
      for (const std::string& plot : between(page(), R"(<div class="plot">)", "</div>"))
        for (const auto* fault : {"nan", "inf"}) EXPECT_EQ(count(plot, fault), 0) << first << ", " << second;
    }
  }
}

TEST_F(Report, KeepsEveryStringAsText) {
  const auto fill = [&](const std::string& text) {
    history_.options.run_name = history_.command = history_.directory = history_.version = text;
    history_.model = history_.hardware = history_.data = text;
    history_.options.sample_prompts = {text};
    history_.scalars = {{"learning/loss", constant(3, 1)}, {"learning/eval_loss/5" + text, constant(1, 1)}};
    history_.seen = history_.previews = {{.address = picture(), .caption = text, .source = text}};
    findings_ = {{text, text, text, text, 1}};
    return page();
  };
  const std::string plain = fill("plain");
  for (const std::string& text :
       Texts{R"(</title></style></svg>"><script>alert('x')</script><!-- &amp;)",
             std::string("\xff\xc0\x80\xed\xa0\x80\0\x1b\xe2\x82", 10), std::string(10'000, '<')}) {
    const std::string hostile = fill(text);
    for (const auto* sign : {"<", ">", "=\""}) EXPECT_EQ(count(hostile, sign), count(plain, sign));
    EXPECT_EQ(decode_text(hostile, kReportFile), hostile);
  }
}

TEST_F(Report, ListsChangedOptionsButNoSecret) {
  history_.options.seed = 7;
  history_.options.hf_access_token = "hf_secret";
  EXPECT_THAT(between(page(), "\">seed</th><td>", "<"), ElementsAre("7"));
  EXPECT_EQ(count(page(), R"(<th scope="row")"), 1);
  EXPECT_THAT(page(), Not(HasSubstr("hf_")));
}

TEST_F(Report, SpreadsPreviewsFromTheFirstToTheLast) {
  const std::string file = picture();
  for (Index step = 10; step <= 280; step += 10)
    for (const Index prompt : {0, 1}) history_.previews.push_back({step, prompt, file, "a cat"});
  const Texts columns = between(page(), "step </span>", "<");
  ASSERT_EQ(columns.size(), 20);
  EXPECT_THAT(std::span(columns).last(10),
              ElementsAre("10", "40", "70", "100", "130", "160", "190", "220", "250", "280"));
  EXPECT_EQ(count(page(), R"(src="data:image/png;base64,iVBORw0KGgo)"), 20);
}

TEST_F(Report, SkipsPicturesThatAreMissingOrDamagedAndLabelsLatents) {
  write_file(folder_ / "damaged.png", "<svg>");
  history_.previews =
      history_.seen = {{.address = folder_ / "missing.png"}, {.address = folder_ / "damaged.png"}};
  EXPECT_THAT(between(page(), "<h2>", "<"), ElementsAre("Findings"));
  history_.seen.push_back({.address = picture()});
  history_.seen.push_back({.address = picture(), .shows_latents = true});
  EXPECT_EQ(count(page(), "<img"), 2);
  EXPECT_EQ(count(page(), ">latents<"), 1);
}

TEST_F(Report, StaysUnderTenMegabytes) {
  const std::string file = picture(256);
  const std::string text(10'000, '<');
  for (Index i = 0; i < 1000; ++i) {
    history_.previews.push_back({i / 25, i % 25, file, text});
    history_.seen.push_back({i, i, file, text, text});
    findings_.push_back({text, text, text, text, i});
  }
  history_.scalars["learning/loss"] = constant(100'000, 1);
  const std::string heavy = page();
  EXPECT_LT(heavy.size(), 10'000'000);
  EXPECT_THAT(heavy, HasSubstr("step </span>39<"));
  EXPECT_EQ(count(heavy, R"(class="missing")"), 0);
}

TEST(ReportText, ShowsWhatCannotBePrinted) {
  EXPECT_EQ(report::Html("a<b>&\"\x1b\xffשלום 🌫").markup(), "a&#60;b&#62;&#38;&#34;␛�שלום 🌫");
  EXPECT_EQ(report::Html(std::string{'\xe2', '\x80', '\xae'}).markup(), "�");  // forces right to left
  EXPECT_EQ(report::shortened("éèê", 2), "éè…");
  EXPECT_EQ(report::shortened("éè", 2), "éè");
}

TEST(ReportText, RoundsNumbers) {
  EXPECT_THAT((Texts{report::figure(0.031), report::figure(99.97), report::figure(12'345.6),
                     report::figure(2.5e-5), report::abbreviated(859'520'964), report::abbreviated(999'900),
                     report::duration(0.34), report::duration(7530)}),
              ElementsAre("0.0310", "100", "12,346", "2.5e-5", "860M", "1M", "340 ms", "2 h 5 min"));
}

TEST(ReportAxes, HaveRoundTicks) {
  EXPECT_THAT(labels(report::counting_axis(2)), ElementsAre("0", "1", "2"));
  EXPECT_THAT(labels(report::counting_axis(1'000'000)),
              ElementsAre("0", "200k", "400k", "600k", "800k", "1M"));
  EXPECT_THAT(labels(report::linear_axis(0.11, 0.27)), ElementsAre("0.10", "0.15", "0.20", "0.25", "0.30"));
  EXPECT_THAT(labels(report::linear_axis(0, 1.5e-4)), ElementsAre("0", "5e-5", "1e-4", "1.5e-4"));
  EXPECT_THAT(labels(report::logarithmic_axis(0.04, 1.1)), ElementsAre("0.05", "0.1", "0.2", "0.5", "1"));
  EXPECT_THAT(labels(report::logarithmic_axis(0.1, 1e20)), ElementsAre("1", "1e5", "1e10", "1e15", "1e20"));
}

TEST(ReportSeries, KeepsSpikesInItsBinsAndOutOfItsTrend) {
  std::vector<Point> points = constant(1'000'000, 1);
  points[123'457].value = 50;
  points[765'431].value = 0.01;
  points[999'998].value = NAN;
  const std::vector bins = report::binned(points);
  EXPECT_LE(bins.size(), 400);
  EXPECT_EQ(std::ranges::max(bins, {}, &report::Bin::high).high, 50);
  EXPECT_EQ(std::ranges::min(bins, {}, &report::Bin::low).low, 0.01);
  EXPECT_EQ(std::ranges::count(bins, true, &report::Bin::has_gap), 1);
  const std::vector smooth = report::trend(points);
  EXPECT_EQ(std::ranges::count(smooth, 1, &Point::value), 400);
  EXPECT_EQ(smooth.back().step, 999'999);
}

}  // namespace
}  // namespace brume::testing
