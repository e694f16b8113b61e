#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>

#include "cluster/network.h"
#include "cluster/watch.h"

namespace brume::cluster {

// Where the coordinator is, and what lets a host in.
struct Invitation {
  std::vector<std::string> addresses;  // tried in turn
  int port = 0;
  std::string key;
};

// Reports an ending and exits, without unwinding: the other threads may be inside MPI or a plugin.
[[noreturn]] void exit_with(const Ending& ending);

// A host's connection to the coordinator. If the job ends before finish(), so does the process.
class Member {
 public:
  // Returns when all hosts have come. An Error says who has not.
  Member(Index rank, Index count, Invitation invitation, const Limits& limits);

  void put(const std::string& key, const std::string& value);
  [[nodiscard]] std::optional<std::string> get(const std::string& key, std::optional<double> seconds);
  [[nodiscard]] std::vector<std::string> gather(const std::string& mine);

  // Runs `wait`, and meanwhile reports this host as waiting for others rather than stuck.
  void while_waiting(const std::function<void()>& wait);

  [[nodiscard]] Ending finish(const Ending& own);  // waits for the others, and returns the whole job's

 private:
  enum class Stage : std::uint8_t { Calling, Admitted, Running, Finishing };

  [[nodiscard]] std::vector<std::string> ask(const Message& request);
  void send_with_beat(const Message& message);

  // On the network's thread.
  void receive(Message message);
  void shake_hands(const Message& message);
  void lose(const std::string& why);
  void tick();
  void call();
  void beat();
  void end(Ending ending);

  Index rank_;
  Index count_;
  Invitation invitation_;
  Limits limits_;
  std::atomic<Index> last_request_ = kGatherRequest;
  std::atomic<int> waiters_ = 0;

  std::mutex mutex_;  // guards these four, and is held by the network's handlers
  std::condition_variable changed_;
  Stage stage_ = Stage::Calling;
  std::map<Index, std::vector<std::string>> answers_;
  std::optional<Ending> ending_;

  std::optional<Network::Link> link_;
  std::size_t calls_ = 0;
  std::string nonce_;
  std::string problem_ = "there is no answer";  // of the last call
  std::string first_hosts_phase_ = "starting";
  double heard_ = 0;
  bool has_said_it_waits_ = false;
  Message last_beat_{Kind::Beat};
  double beaten_ = 0;
  Network network_;  // last, since its thread uses the rest
};

}  // namespace brume::cluster
