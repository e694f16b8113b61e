#pragma once

#include "base/problems.h"
#include "cluster/cluster.h"
#include "engine/engine.h"
#include "jobs/run_folder.h"

namespace brume {

// Where a run is to train.
struct Site {
  // If the hardware cannot be had, that is noted, and the CPU stands in so that the rest can be checked.
  Site(const Options& options, Cluster& hosts, Problems& problems, bool may_be_absent = false);

  // Where each host has the whole model, the first can draw and evaluate alone.
  [[nodiscard]] bool draws_and_evaluates() const {
    return cluster->leads() || engine->share().in_one_program;
  }

  Cluster* cluster;
  RunFolder run;
  std::unique_ptr<Engine> engine;
  bool has_hardware = false;
};

}  // namespace brume
