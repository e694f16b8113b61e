#pragma once

#include <chrono>
#include <string>

#include "base/files.h"

namespace brume {

// How to reach the Hugging Face Hub, and where to keep its files.
struct HubSettings {
  // From the variables and the token file that huggingface_hub reads. `token` wins unless it is empty.
  [[nodiscard]] static HubSettings from_environment(const std::string& token = {});

  std::string endpoint;  // without a closing slash
  Path cache;
  std::string token;
  bool offline = false;
  bool show_progress = true;
  std::chrono::seconds metadata_patience{10};
  std::chrono::seconds download_patience{10};
  std::chrono::milliseconds first_pause{1000};  // after a failure; each further one doubles it
};

}  // namespace brume
