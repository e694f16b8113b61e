#include <gmock/gmock.h>
#include <sys/wait.h>

#include <atomic>
#include <cstdlib>
#include <deque>
#include <thread>

#include "base/phase.h"
#include "cluster/cluster.h"
#include "cluster/mpirun.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

// The tests of EachRank are programs, which those of Mpi start on several ranks.
void expect_on_ranks(int ranks, const std::string& program, int expected, const std::string& phrase = "") {
  const TempFolder folder;
  const std::string line = std::format(
      "{} '{}' --gtest_color=no --gtest_also_run_disabled_tests --gtest_filter=EachRank.DISABLED_{} >'{}' "
      "2>&1",
      mpirun(ranks), std::filesystem::read_symlink("/proc/self/exe").string(), program,
      (folder / "output").string());
  const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor)
  const std::string output = read_file(folder / "output");
  EXPECT_EQ(WEXITSTATUS(status), expected) << output;
  EXPECT_THAT(output, HasSubstr(expected == 0 ? "[  PASSED  ] 1 test" : phrase));
}

// Of very different sizes, so that the order of their sum shows.
template <class T>
T term(Index rank, Index i) {
  return T(static_cast<float>(((i * 37) + (rank * 11)) % 1001 - 500) /
           static_cast<float>(3 + (rank * rank * 97)));
}

template <class T>
struct Summed {
  Summed(Cluster& hosts, DType dtype, Index size) : values(size) {
    for (Index i = 0; i < size; ++i) values[i] = term<T>(hosts.rank(), i);
    hosts.start_sum(dtype, std::as_writable_bytes(std::span(values)));
  }

  [[nodiscard]] bool is_right(Index ranks) const {
    for (Index i = 0; i < std::ssize(values); ++i) {
      float sum = 0;
      for (Index rank = 0; rank < ranks; ++rank) sum += static_cast<float>(term<T>(rank, i));
      if (static_cast<float>(values[i]) != static_cast<float>(T(sum))) return false;
    }
    return true;
  }

  std::vector<T> values;
};

TEST(EachRank, DISABLED_Sum) {
  run_in_cluster({}, /*sums=*/true, [](Cluster& hosts) {
    for (const std::vector<Index>& sizes :
         {std::vector<Index>{1}, {0, 5, 1'400'003, 2, 4099}, std::vector<Index>(5, 250'001), {}}) {
      std::deque<Summed<float>> wide;
      std::deque<Summed<BFloat16>> narrow;
      for (const Index size : sizes) {
        wide.emplace_back(hosts, DType::F32, size);
        narrow.emplace_back(hosts, DType::BF16, size);
      }
      hosts.finish_sums();
      for (const auto& sum : wide) EXPECT_TRUE(sum.is_right(hosts.count())) << sum.values.size();
      for (const auto& sum : narrow) EXPECT_TRUE(sum.is_right(hosts.count())) << sum.values.size();
    }

    std::vector<float> ones(3 << 20, 1);
    hosts.start_sum(DType::F32, std::as_writable_bytes(std::span(ones)));
    while (std::atomic_ref(ones[0]) == 1) std::this_thread::sleep_for(1ms);  // it goes on in the background
    hosts.finish_sums();

    std::string text(5'000'001, hosts.leads() ? 'a' : 'b');
    hosts.broadcast(std::as_writable_bytes(std::span(text)));
    EXPECT_FALSE(text.contains('b'));
  });
}

TEST(EachRank, DISABLED_Stick) {
  Options options;
  options.stall_timeout_seconds = 1.5;
  run_in_cluster(options, /*sums=*/true, [](Cluster& hosts) {
    enter_phase("step 5");
    const Summed<float> sum(hosts, DType::F32, 9);
    hosts.leads() ? hosts.finish_sums() : std::this_thread::sleep_for(1h);
  });
}

TEST(Mpi, SumsAreInFloat32InTheOrderOfTheRanks) { expect_on_ranks(3, "Sum", 0); }

TEST(Mpi, AHostThatWaitsInASumIsNotBlamed) {
  expect_on_ranks(2, "Stick", 1, "Host 1 is stuck in the phase 'step 5'. Host 0 is waiting");
}

}  // namespace
}  // namespace brume::testing
