// Long runs and real models' losses are too dear for tests, so their records are simulated.
#include "monitor/findings.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "monitor/loss_model.h"

namespace brume {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;

// As in fine-tuning Stable Diffusion: errors fall from 0.8 to 0.003 with the timestep, pictures differ
// twofold, and a few are blank. `level` multiplies a step's errors.
History simulated(std::uint64_t seed, Index steps, Index batch, const std::function<double(Index)>& level) {
  std::mt19937_64 random(seed);
  History history{.state = History::State::Finished, .total_steps = steps, .steps_done = steps};
  for (Index step = 0; step < steps; ++step) {
    double loss = 0;
    for (Index row = 0; row < batch; ++row) {
      const auto timestep = static_cast<double>(random() % 1000);
      const double picture = random() % 30 == 0 ? 0.03 : std::lognormal_distribution(0.0, 0.4)(random);
      const double error =
          level(step) * picture * ((0.45 * std::exp(-timestep / 200)) + (0.35 * std::exp(-timestep / 30)));
      loss += history.draws.emplace_back(step, timestep, error).error / static_cast<double>(batch);
    }
    history.scalars["learning/loss"].emplace_back(step, loss);
    history.scalars["learning/grad_norm"].emplace_back(step, std::sqrt(loss));
    history.blind_errors.emplace_back(step, 1);
  }
  return history;
}

TEST(Findings, HealthyFineTuningRaisesNoAlarmAtAnyLength) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    for (const Index steps : {1, 2, 3, 5, 9, 17, 30, 60, 150, 500, 2000}) {
      const History history = simulated(seed, steps, 1 + (seed % 2 * 3), [](Index step) {
        return 1 + (0.04 * std::exp(static_cast<double>(-step) / 300));
      });
      for (const Finding& finding : find_problems(history))
        ADD_FAILURE() << seed << ' ' << steps << ' ' << finding.evidence;
    }
  }
}

TEST(Findings, ARiseThatTheRawLossHidesIsFoundNearItsStart) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const auto findings =
        find_problems(simulated(seed, 1000, 1, [](Index step) { return step < 700 ? 1 : 2.5; }));
    ASSERT_THAT(findings, ElementsAre(Field(&Finding::kind, "divergence"))) << seed;
    EXPECT_NEAR(static_cast<double>(findings[0].step.value()), 700, 15) << seed;
  }
}

TEST(Findings, ASpikeThatPassesIsNoDivergence) {
  EXPECT_THAT(find_problems(simulated(0, 1000, 4, [](Index step) { return step / 10 == 40 ? 20 : 1; })),
              IsEmpty());
}

TEST(Findings, ARunThatVanishedElsewhereIsJudgedByItsLastMemory) {
  History history{.state = History::State::Vanished};
  history.hosts = {
      {{.identity = {.boot = "another"}, .memory = 95, .memory_limit = 100, .machine_memory_left = 50}}};
  EXPECT_THAT(find_problems(history), ElementsAre(Field(&Finding::kind, "out_of_memory")));
  history.hosts[0][0].memory = 40;
  EXPECT_THAT(find_problems(history), ElementsAre(Field(&Finding::kind, "preemption")));
}

TEST(LossModel, TimestepsThatDriftDoNotPassForATrend) {
  std::vector<Draw> draws;
  for (Index step = 0; step < 2000; ++step) {
    const auto timestep = static_cast<double>(step * 7919 % 700) + (0.15 * static_cast<double>(step));
    draws.emplace_back(step, timestep, std::exp(-timestep / 200));
  }
  const auto [least, most] = std::ranges::minmax(LossModel(draws).adjusted, {}, &Point::value);
  EXPECT_NEAR(most.value / least.value, 1, 0.02);
}

TEST(Findings, OnlyLongAndLastingWaitsForACoreMakeABusyMachine) {
  const auto findings = [](double seconds, double wait, Index period) {
    History history;
    Attempt& attempt = history.hosts.emplace_back().emplace_back();
    for (Index step = 0; step < 12; ++step) {
      attempt.steps.push_back({.step = step, .seconds = seconds});
      history.scalars["perf/core_wait_seconds"].emplace_back(step, step % period == 0 ? wait : 0);
    }
    return find_problems(history);
  };
  EXPECT_THAT(findings(6.4, 3, 1), ElementsAre(Field(&Finding::kind, "busy_machine")));
  EXPECT_THAT(findings(6.4, 3, 3), IsEmpty());
  EXPECT_THAT(findings(6.4, 1, 1), IsEmpty());
  EXPECT_THAT(findings(0.1, 0.07, 1), IsEmpty());
}

}  // namespace
}  // namespace brume
