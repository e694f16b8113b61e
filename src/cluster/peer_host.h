#pragma once

#include "cluster/cluster.h"
#include "cluster/coordinator.h"
#include "cluster/launch.h"
#include "cluster/member.h"
#include "cluster/sums.h"

namespace brume::cluster {

// One of several hosts.
class PeerHost final : public Cluster {
 public:
  PeerHost(Launch launch, bool uses_mpi, const Limits& limits);  // returns when all have come

  [[nodiscard]] Index count() const override { return launch_.count; }
  [[nodiscard]] Index rank() const override { return launch_.rank; }
  [[nodiscard]] Index count_on_machine() const override { return count_on_machine_; }
  [[nodiscard]] Index rank_on_machine() const override { return rank_on_machine_; }

  void put(const std::string& key, const std::string& value) override { member_->put(key, value); }
  [[nodiscard]] std::optional<std::string> get(const std::string& key,
                                               std::optional<double> seconds) override {
    return member_->get(key, seconds);
  }

  void start_sum(DType dtype, std::span<std::byte> elements) override;
  void finish_sums() override;
  [[nodiscard]] std::vector<std::string> gather(const std::string& mine) override {
    return member_->gather(mine);
  }
  void broadcast(std::span<std::byte> bytes) override;

  [[nodiscard]] Ending finish(const Ending& own);  // waits for the others, and returns the whole job's

 private:
  [[nodiscard]] Invitation invitation_from_variables();
  [[nodiscard]] Invitation invitation_through_mpi();
  void serve(Invitation& invitation);
  void meet_neighbours();
  void call_mpi(const std::function<void()>& work, double seconds, const Ending& if_late);

  Launch launch_;
  Limits limits_;
  Index count_on_machine_ = 0;
  Index rank_on_machine_ = 0;
  std::optional<Coordinator> coordinator_;
  std::optional<Member> member_;
  std::optional<Sums> sums_;
  std::optional<MpiWorld> mpi_;  // last, since its thread uses the sums' buffers
};

}  // namespace brume::cluster
