#include <print>

#include "base/quiet.h"
#include "data/postponed_refusals.h"
#include "jobs/agreement.h"
#include "jobs/check_report.h"
#include "jobs/hardware.h"
#include "jobs/jobs.h"

namespace brume {
namespace {

// So that the first host's report is the whole job's.
void hear_other_hosts(Cluster& cluster, Problems& problems) {
  std::string own;
  for (const Problems::Problem& problem : problems.all())
    if (problem.stops) own += '\n' + problem.message;
  const std::vector<std::string> all = cluster.gather(own);
  for (Index host = 1; host < cluster.count(); ++host)
    if (!all[host].empty() && !all[0].contains(all[host]))
      problems.refuse("hosts", std::format("On host {}:{}", host, all[host]));
}

void examine(const Options& options, Site& site, Problems& problems, CheckReport& report) {
  const DownloadPlan plan;
  const PostponedRefusals refusals(problems);
  TrainingSetup setup(options, site, problems, TrainingSetup::Depth::Thorough, &plan);
  report.downloads = plan.downloads();
  report.disks = setup.disks;
  report.batch = setup.global_batch;
  report.steps = setup.is_finished ? 0 : std::max<Index>(setup.total_steps - setup.saved_steps, 0);
  if (site.has_hardware) report.hardware = site.engine->describe();
  if (setup.family) {
    report.model = setup.describe_model();
    report.trained_weights = setup.trained_weights();
  }
  if (!setup.data.description.empty()) report.data = setup.data;

  if (all_hosts(*site.cluster, setup.batches.has_value()))
    problems.attempt("hosts", [&] { require_same_data(*site.cluster, setup.source.value(), setup.options); });
  if (!all_hosts(*site.cluster, setup.fits_mesh)) return;
  problems.attempt("memory", [&] {
    report.forecast = make_forecast(setup, site);
    setup.require_room();
  });
}

void check_on_host(const Options& options, bool overfits, Cluster& cluster, Problems& problems,
                   CheckReport& report) {
  std::shared_ptr<void> compiled;
  problems.attempt("hardware", [&] { compiled = mirror_compile_cache(options); });
  Site site(options, cluster, problems, /*may_be_absent=*/true);
  examine(options, site, problems, report);
  hear_other_hosts(cluster, problems);
  if (!overfits || !all_hosts(cluster, !problems.stop())) return;
  problems.attempt("learning", [&] {
    if (options.compile_topology)
      fail<InputError>("--overfit trains, which absent hardware cannot. Leave compile_topology unset.");
    const Overfitting& trial = report.overfitting.emplace(overfit(options, site, problems));
    if (!report.forecast) return;
    report.forecast->step_seconds = trial.step_seconds;
    report.forecast->basis = "as measured";
  });
}

}  // namespace

bool check(const std::string& config, const std::vector<std::string>& overrides,
           const CheckRequest& request) {
  Problems problems(/*keeps_warnings=*/true);
  CheckReport report;
  std::optional<Options> options;
  problems.attempt("options", [&] { options = load_options(Storage().fetch(config), overrides, problems); });
  bool leads = true;
  if (options) {
    options->skip_jax_distributed_system = options->skip_jax_distributed_system || options->compile_topology;
    bool sums = false;
    if (!options->compile_topology) problems.attempt("hardware", [&] { sums = hosts_sum(*options); });
    problems.attempt("hosts", [&] {
      run_in_cluster(*options, sums, [&](Cluster& cluster) {
        if (leads = cluster.leads(); !leads) log::be_quiet();
        check_on_host(*options, request.overfits, cluster, problems, report);
      });
    });
  }
  report.problems = problems.all();
  if (leads) std::print("{}", request.as_json ? report.as_json() : report.as_text());
  return report.passes();
}

}  // namespace brume
