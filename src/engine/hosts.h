#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/dtype.h"
#include "base/shape.h"

namespace brume {

// The processes of one job, as an engine sees them. No call waits for ever: a host that is dead or stuck ends
// the job.
class Hosts {
 public:
  Hosts() = default;
  Hosts(const Hosts&) = delete;
  Hosts& operator=(const Hosts&) = delete;
  virtual ~Hosts() = default;

  [[nodiscard]] virtual Index count() const = 0;
  [[nodiscard]] virtual Index rank() const = 0;
  [[nodiscard]] virtual Index count_on_machine() const = 0;  // those that share this one's memory, itself too
  [[nodiscard]] virtual Index rank_on_machine() const = 0;

  // A store that all share, for any thread. It starts empty with each start of the job.
  virtual void put(const std::string& key, const std::string& value) = 0;
  // Waits until the key has a value, or at most so long. With 0 it only looks.
  [[nodiscard]] virtual std::optional<std::string> get(const std::string& key,
                                                       std::optional<double> seconds) = 0;

  // Replaces F32 or BF16 elements with their sums over all hosts, which make these calls in the same order,
  // and all get the same bytes. The work goes on in the background, until finish_sums() returns.
  virtual void start_sum(DType dtype, std::span<std::byte> elements) = 0;
  virtual void finish_sums() = 0;
};

}  // namespace brume
