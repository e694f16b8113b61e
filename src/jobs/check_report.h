#pragma once

#include "jobs/forecast.h"
#include "jobs/overfit.h"

namespace brume {

// What `brume check` has found. Parts are missing where a problem kept them from being looked at.
struct CheckReport {
  std::vector<Problems::Problem> problems;
  std::string hardware;  // for JSON alone, since the log has just named it
  std::string model;
  Index trained_weights = 0;
  std::optional<DataSummary> data;
  std::vector<DownloadPlan::Download> downloads;
  std::vector<DiskNeed> disks;
  Index batch = 0;
  Index steps = 0;  // that are left
  std::optional<Forecast> forecast;
  std::optional<Overfitting> overfitting;

  [[nodiscard]] bool passes() const;
  [[nodiscard]] std::string as_text() const;
  [[nodiscard]] std::string as_json() const;
};

}  // namespace brume
