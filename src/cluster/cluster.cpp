#include "cluster/cluster.h"

#include <map>
#include <mutex>

namespace brume {
namespace {

class LoneHost final : public Cluster {
 public:
  [[nodiscard]] Index count() const override { return 1; }
  [[nodiscard]] Index rank() const override { return 0; }
  [[nodiscard]] Index count_on_machine() const override { return 1; }
  [[nodiscard]] Index rank_on_machine() const override { return 0; }

  void put(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock(mutex_);
    store_[key] = value;
  }
  std::optional<std::string> get(const std::string& key, std::optional<double> /*seconds*/) override {
    const std::scoped_lock lock(mutex_);
    return store_.contains(key) ? std::optional(store_.at(key)) : std::nullopt;
  }

  void start_sum(DType /*dtype*/, std::span<std::byte> /*elements*/) override {}
  void finish_sums() override {}
  std::vector<std::string> gather(const std::string& mine) override { return {mine}; }
  void broadcast(std::span<std::byte> /*bytes*/) override {}

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> store_;
};

}  // namespace

void Cluster::require_same(std::string_view /*what*/, const std::string& mine) { std::ignore = gather(mine); }

void run_in_cluster(const Options& /*options*/, bool /*sums*/, const std::function<void(Cluster&)>& job) {
  LoneHost host;
  job(host);
}

}  // namespace brume
