#include "cluster/launch.h"

#include <map>

#include "support/expect.h"

namespace brume::testing {
namespace {

using Environment = std::map<std::string, std::string>;

// The earlier variables outrank the later.
std::string launch(Environment first, Environment later = {}) {
  first.merge(later);
  const cluster::Launch found = cluster::find_launch(
      [&](const char* name) { return first.contains(name) ? std::optional(first[name]) : std::nullopt; });
  if (found.count == 1) return "alone";
  return std::format("{} of {} at {} {}{}", found.rank, found.count, found.address, found.port,
                     found.has_mpi ? " with MPI" : "");
}

const Environment kSbatch{{"SLURM_JOB_ID", "4100"}, {"SLURM_NTASKS", "8"}, {"SLURM_PROCID", "0"}};
const Environment kSrun{{"SLURM_JOB_ID", "4100"},      {"SLURM_STEP_ID", "0"},
                        {"SLURM_STEP_NUM_TASKS", "8"}, {"SLURM_PROCID", "5"},
                        {"SLURM_STEP_NUM_NODES", "4"}, {"SLURM_STEP_NODELIST", "n[009-011],other"}};
const Environment kGpus{{"NNODES", "4"},
                        {"NODE_RANK", "3"},
                        {"JAX_COORDINATOR_ADDRESS", "job-0-0.job"},
                        {"JAX_COORDINATOR_PORT", "6002"}};
const Environment kTpus{{"TPU_WORKER_HOSTNAMES", "a.job,b.job"}, {"TPU_WORKER_ID", "1"}};

TEST(Launch, OneProcessIsAlone) {
  EXPECT_EQ(launch({}), "alone");
  EXPECT_EQ(launch(kSbatch), "alone");
  EXPECT_EQ(launch({{"SLURM_STEP_NUM_TASKS", "1"}}, kSbatch), "alone");
  EXPECT_EQ(launch({{"OMPI_COMM_WORLD_SIZE", "1"}, {"OMPI_COMM_WORLD_RANK", "0"}}, kSrun), "alone");
  EXPECT_EQ(launch({{"NNODES", "1"}}), "alone");
  EXPECT_EQ(launch({{"TPU_WORKER_HOSTNAMES", "localhost"}, {"TPU_PROCESS_ADDRESSES", "local"}}), "alone");
}

TEST(Launch, MpirunOutranksTheStepThatItRunsIn) {
  EXPECT_EQ(launch({{"OMPI_COMM_WORLD_SIZE", "3"}, {"OMPI_COMM_WORLD_RANK", "2"}}, kSrun),
            "2 of 3 at  0 with MPI");
}

TEST(Launch, SlurmsFirstNodeServesOnAPortOfTheStep) {
  EXPECT_EQ(launch(kSrun), "5 of 8 at n009 65531");
  EXPECT_EQ(launch({{"SLURM_STEP_ID", "1"}, {"PMIX_NAMESPACE", "slurm.pmix.4100.1"}}, kSrun),
            "5 of 8 at n009 65274 with MPI");
  EXPECT_EQ(launch({{"SLURM_STEP_NODELIST", "a-1,b[1-3]"}}, kSrun), "5 of 8 at a-1 65531");
  EXPECT_EQ(launch({{"SLURM_STEP_NODELIST", "r[2-3]n[07,09]-ib"}}, kSrun), "5 of 8 at r2n07-ib 65531");
  EXPECT_EQ(launch({{"SLURM_STEP_NUM_NODES", "1"}}, kSrun), "5 of 8 at 127.0.0.1 65531");
  EXPECT_EQ(launch({{"JAX_COORDINATOR_ADDRESS", "[fd00::1]:77"}}, kSrun), "5 of 8 at fd00::1 77");
}

TEST(Launch, JobSetsGiveNodesOrSlices) {
  EXPECT_EQ(launch(kGpus), "3 of 4 at job-0-0.job 6002");
  EXPECT_EQ(
      launch({{"JAX_COORDINATOR_IP", "fd00::1"}, {"NODE_RANK", ""}, {"JOB_COMPLETION_INDEX", "2"}}, kGpus),
      "2 of 4 at fd00::1 6002");
  EXPECT_EQ(launch({{"JAX_PROCESS_COUNT", "6"},
                    {"PROCESSES_IN_JOB", "2"},
                    {"JOB_INDEX", "2"},
                    {"JOB_COMPLETION_INDEX", "1"},
                    {"JAX_COORDINATOR_ADDRESS", "first"}}),
            "5 of 6 at first 8482");
  EXPECT_EQ(launch(kTpus), "1 of 2 at a.job 8482");
  EXPECT_EQ(launch({{"TPU_PROCESS_ADDRESSES", "a:8471,a:8472,b:8471,b:8472"}}, kTpus), "1 of 4 at a 8482");
  EXPECT_EQ(launch({{"MEGASCALE_NUM_SLICES", "3"},
                    {"MEGASCALE_SLICE_ID", "2"},
                    {"MEGASCALE_COORDINATOR_ADDRESS", "first.job:8080"}},
                   kTpus),
            "5 of 6 at first.job 8482");
}

TEST(Launch, BadVariablesAreNamed) {
  const auto is_refused = [](const Environment& first, const Environment& later,
                             std::initializer_list<std::string_view> phrases) {
    return refuses([&] { launch(first, later); }, phrases);
  };
  EXPECT_TRUE(is_refused({{"NNODES", "four"}}, kGpus, {"NNODES", "four"}));
  EXPECT_TRUE(is_refused({{"NODE_RANK", "4"}}, kGpus, {"NODE_RANK", "NNODES"}));
  EXPECT_TRUE(is_refused({{"NODE_RANK", ""}}, kGpus, {"NODE_RANK"}));
  EXPECT_TRUE(is_refused({{"NNODES", ""}}, kGpus, {"JAX_COORDINATOR_ADDRESS", "NNODES"}));
  EXPECT_TRUE(is_refused({{"JAX_COORDINATOR_ADDRESS", ""}}, kGpus, {"JAX_COORDINATOR_ADDRESS"}));
  EXPECT_TRUE(is_refused({{"JAX_COORDINATOR_PORT", "70000"}}, kGpus, {"JAX_COORDINATOR_PORT"}));
  EXPECT_TRUE(is_refused({{"JAX_COORDINATOR_ADDRESS", "a:1"}}, kGpus, {"_ADDRESS", "_PORT"}));
  EXPECT_TRUE(is_refused(kTpus, kGpus, {"NNODES", "TPU_WORKER_HOSTNAMES"}));
  EXPECT_TRUE(is_refused({{"TPU_WORKER_ID", "2"}}, kTpus, {"TPU_WORKER_ID", "TPU_WORKER_HOSTNAMES"}));
  EXPECT_TRUE(is_refused({{"MEGASCALE_NUM_SLICES", "2"}}, kTpus, {"MEGASCALE_SLICE_ID"}));
  EXPECT_TRUE(is_refused({{"SLURM_STEP_NODELIST", "n[1"}}, kSrun, {"SLURM_STEP_NODELIST"}));
}

}  // namespace
}  // namespace brume::testing
