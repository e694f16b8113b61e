#include "cluster/cluster.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <omp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <map>
#include <numeric>
#include <print>

#include "base/error.h"
#include "base/phase.h"
#include "cluster/network.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

using Job = std::function<void(Cluster&)>;

void idle(Cluster& /*hosts*/) {}

[[noreturn]] void hang() {
  while (true) pause();
}

// Each host is a child process with a JobSet's variables, on loopback.
class Peers : public ::testing::Test {
 protected:
  Peers() { options_.join_timeout_seconds = 60; }

  void TearDown() override {
    for (const auto& [slot, child] : children_) kill(child, SIGKILL);
    for (const auto& [slot, child] : children_) waitpid(child, nullptr, 0);
  }

  // With the options and variables as they are now. The slot is its rank, unless NODE_RANK is among them.
  void start(int slot, const Job& job = idle) {
    std::fflush(nullptr);
    write_file(folder_ / std::to_string(slot), "");
    if (const pid_t child = fork(); child != 0) {
      children_[slot] = child;
      return;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(120);
    std::ignore = std::freopen((folder_ / std::to_string(slot)).c_str(), "w", stderr);
    unsetenv("OMP_NUM_THREADS");
    variables_.emplace("NODE_RANK", std::to_string(slot));
    for (const auto& [name, value] : variables_) setenv(name.c_str(), value.c_str(), 1);
    const bool had_failed = HasFailure();
    int status = 0;
    try {
      run_in_cluster(options_, sums_, job);
    } catch (const Error& error) {
      std::println(stderr, "threw: {}", error.what());
      status = error.exit_status();
    }
    std::fflush(nullptr);
    std::_Exit(HasFailure() && !had_failed ? 99 : status);
  }

  void start_all(const Job& job) {
    for (int rank = 2; rank >= 0; --rank) start(rank, job);
  }

  [[nodiscard]] std::string output(int slot) const { return read_file(folder_ / std::to_string(slot)); }

  void await_output(int slot, const std::string& phrase) const {
    for (int i = 0; i < 3000 && !output(slot).contains(phrase); ++i) std::this_thread::sleep_for(20ms);
    EXPECT_THAT(output(slot), HasSubstr(phrase));
  }

  void expect_end(std::initializer_list<int> slots, int expected,
                  const ::testing::Matcher<std::string>& said = ::testing::_) {
    for (const int slot : slots) {
      int status = 0;
      waitpid(children_.extract(slot).mapped(), &status, 0);
      EXPECT_EQ(WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), expected) << output(slot);
      EXPECT_THAT(output(slot), said) << slot;
    }
  }

  // Whether `bytes`, sent to the port at this address, meet a listener, which then hangs up.
  [[nodiscard]] bool is_hung_up_on(const char* address, const std::string& bytes) const {
    const int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    const sockaddr_in place{AF_INET, htons(port_), {inet_addr(address)}};
    const bool is_heard = connect(descriptor, reinterpret_cast<const sockaddr*>(&place), sizeof place) == 0 &&
                          write(descriptor, bytes.data(), bytes.size()) > 0;
    for (char byte = 0; is_heard && read(descriptor, &byte, 1) > 0;) {
    }
    close(descriptor);
    return is_heard;
  }

  TempFolder folder_;
  Options options_;
  bool sums_ = false;
  int port_ = cluster::Network().listen("127.0.0.1", 0);
  std::map<std::string, std::string> variables_{{"NNODES", "3"},
                                                {"JAX_COORDINATOR_ADDRESS", "127.0.0.1"},
                                                {"JAX_COORDINATOR_PORT", std::to_string(port_)}};
  std::map<int, pid_t> children_;
};

TEST_F(Peers, ShareAStoreThatIsEmptyAfterARestart) {
  for (const std::string round : {"first", "second"}) {
    start_all([&](Cluster& hosts) {
      EXPECT_EQ(hosts.get("key 0", 0), std::nullopt);
      EXPECT_EQ(hosts.get("key 0", 0.01), std::nullopt);
      const std::string next = std::to_string((hosts.rank() + 1) % 3);
      auto waiting = std::async(std::launch::async, [&] { return hosts.get("key " + next, std::nullopt); });
      hosts.barrier();
      const std::string own = std::to_string(hosts.rank());
      hosts.put("key " + own, std::format("{}{}{}", round, '\0', own));
      EXPECT_EQ(waiting.get(), std::format("{}{}{}", round, '\0', next));
    });
    expect_end({0, 1, 2}, 0);
  }
}

TEST_F(Peers, GatherAndBroadcastInConstantMemory) {
  start_all([](Cluster& hosts) {
    EXPECT_THAT(hosts.gather(std::to_string(hosts.rank())), ElementsAre("0", "1", "2"));
    const auto peak_kilobytes_after = [&](int rounds) {
      for (int i = 0; i < rounds; ++i) std::ignore = hosts.gather(std::string(100'000, 'x'));
      rusage usage{};
      getrusage(RUSAGE_SELF, &usage);
      return usage.ru_maxrss;
    };
    const Index early = peak_kilobytes_after(20);
    EXPECT_LT(peak_kilobytes_after(300), early + 10'000);

    std::vector<Index> expected(1'200'001);
    std::ranges::iota(expected, 0);
    std::vector<Index> values = hosts.leads() ? expected : std::vector<Index>(expected.size());
    hosts.broadcast(std::as_writable_bytes(std::span(values)));
    EXPECT_TRUE(values == expected);
  });
  expect_end({0, 1, 2}, 0);
}

TEST_F(Peers, DivideTheirMachinesThreadsUnlessTheUserHasChosen) {
  omp_set_num_threads(6);
  for (const int threads : {2, 6}) {
    start_all([&](Cluster& hosts) {
      EXPECT_EQ(hosts.count_on_machine(), 3);
      EXPECT_EQ(hosts.rank_on_machine(), hosts.rank());
      EXPECT_EQ(omp_get_max_threads(), threads);
    });
    expect_end({0, 1, 2}, 0);
    variables_["OMP_NUM_THREADS"] = "6";
  }
}

TEST_F(Peers, DifferencesAreNamedButSecretsMayDiffer) {
  start(0);
  options_.hf_access_token = "hf_secret";
  start(1);
  options_.timestep_bias.portion = 0.5;
  start(2);
  expect_end({0, 1, 2}, 2, AllOf(HasSubstr("Host 2 has timestep_bias.portion=0.5"), Not(HasSubstr("hf_"))));
  start_all([](Cluster& hosts) { hosts.require_same("dataset", hosts.rank() == 1 ? "b" : "a"); });
  expect_end({0, 1, 2}, 2, HasSubstr("Host 1 has another dataset (b) than host 0 (a)"));
}

TEST_F(Peers, SumsNeedAnMpiLauncherUnlessTheHostIsAlone) {
  sums_ = true;
  start(1);
  expect_end({1}, 2, HasSubstr("mpirun"));
  options_.skip_jax_distributed_system = true;
  start(1, [](Cluster& hosts) {
    EXPECT_THAT(hosts.gather("mine"), ElementsAre("mine"));
    auto waiting = std::async(std::launch::async, [&] { return hosts.get("key", std::nullopt); });
    EXPECT_EQ(hosts.get("key", 0.05), std::nullopt);
    hosts.put("key", "value");
    EXPECT_EQ(waiting.get(), "value");
  });
  expect_end({1}, 0);
}

TEST_F(Peers, AMissingHostIsNamed) {
  start(2);
  options_.join_timeout_seconds = 2;
  start(0);
  expect_end({0, 2}, 1, HasSubstr("Host 1 of 3 did not join within 2 s"));
  options_.join_timeout_seconds = 0.3;
  variables_["JAX_COORDINATOR_ADDRESS"] = "not..yet";  // which fails without asking a name server
  start(1);
  expect_end({1}, 1, HasSubstr("could not join host 0 at not..yet"));
}

TEST_F(Peers, StrangersAndOtherJobsStayOutAndDoNoHarm) {
  variables_["BRUME_CLUSTER_SECRET"] = "hush";
  start(0);
  start(2);
  const auto own = variables_;
  for (const auto& [name, value, refusal] : {std::array{"BRUME_CLUSTER_SECRET", "guess", "another job"},
                                             {"NNODES", "2", "but this job has 3 hosts"}}) {
    variables_[name] = value;
    start(1);
    await_output(0, refusal);
    kill(children_[1], SIGKILL);
    expect_end({1}, -SIGKILL);
    variables_ = own;
  }
  const cluster::Header huge{.size = 1 << 20};
  EXPECT_TRUE(is_hung_up_on("127.0.0.1", {reinterpret_cast<const char*>(&huge), sizeof huge}));
  EXPECT_TRUE(is_hung_up_on("127.0.0.1", "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"));
  EXPECT_FALSE(is_hung_up_on("127.0.0.2", "only the address that was named is served"));
  start(1);
  expect_end({0, 1, 2}, 0, Not(HasSubstr("hush")));
}

TEST_F(Peers, ARankIsGivenOnceAndIsFreeAgainIfItsHostGoesBeforeTheStart) {
  start(0);
  variables_["NODE_RANK"] = "1";
  for (const int slot : {10, 11}) start(slot);
  await_output(0, "another process is host 1 already");
  for (const int slot : {10, 11}) kill(children_[slot], SIGKILL);
  expect_end({10, 11}, -SIGKILL);
  variables_.erase("NODE_RANK");
  start(1);
  std::this_thread::sleep_for(200ms);
  start(2);
  expect_end({0, 1, 2}, 0);
}

TEST_F(Peers, ADeadOrSilentHostEndsTheOthers) {
  for (const auto& [victim, signal] : {std::pair{2, SIGKILL}, {0, SIGKILL}, {2, SIGSTOP}, {0, SIGSTOP}}) {
    if (signal == SIGSTOP) options_.host_timeout_seconds = 2;
    start_all([&](Cluster& hosts) {
      enter_phase(std::format("work {}", hosts.rank()));
      hosts.barrier();
      if (hosts.rank() == victim) raise(signal);
      hang();
    });
    expect_end({1, 2 - victim}, 1,
               HasSubstr(std::format("Host {0} was lost in the phase 'work {0}': {1}", victim,
                                     signal == SIGSTOP ? "it has been silent for 2 s" : "")));
    kill(children_[victim], SIGCONT);
    expect_end({victim}, signal == SIGKILL ? -SIGKILL : 1);
    if (signal == SIGSTOP && victim != 0) {
      EXPECT_THAT(output(victim), HasSubstr("Host 2 was lost"));
    }
  }
}

TEST_F(Peers, ASlowHostIsWaitedForButNotAStuckOne) {
  options_.stall_timeout_seconds = 1.5;
  start_all([](Cluster& hosts) {
    for (int i = 0; i < 100 && hosts.rank() == 1; ++i) {
      note_progress();
      std::this_thread::sleep_for(20ms);
    }
    hosts.barrier();
    enter_phase("late");
    if (hosts.leads()) hang();
    hosts.barrier();
  });
  expect_end({0, 1, 2}, 1, HasSubstr("Host 0 is stuck in the phase 'late'. Hosts 1, 2 are waiting"));
}

TEST_F(Peers, AFailureEndsAllWithItsMessageAndStatus) {
  options_.host_timeout_seconds = 2;
  start_all([](Cluster& hosts) {
    if (hosts.rank() == 1) fail<InputError>("a bad file");
    if (hosts.leads()) hang();
  });
  expect_end({1}, 2, HasSubstr("threw: a bad file"));
  expect_end({0, 2}, 2, AllOf(HasSubstr("Host 1 failed"), HasSubstr("a bad file")));
}

TEST_F(Peers, AllWaitForTheLastAndKeepTheirOwnEnding) {
  for (const bool diverges : {false, true}) {
    start_all([&](Cluster& hosts) {
      if (hosts.leads()) {
        std::this_thread::sleep_for(300ms);
        write_file(folder_ / std::format("model {}", diverges), "");
      }
      if (diverges) fail<DivergedError>("not finite");
    });
    expect_end({1}, diverges ? 3 : 0);
    EXPECT_TRUE(is_file(folder_ / std::format("model {}", diverges)));
    expect_end({0, 2}, diverges ? 3 : 0, diverges ? "threw: not finite\n" : "");
  }
}

}  // namespace
}  // namespace brume::testing
