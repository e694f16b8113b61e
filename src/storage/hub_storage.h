#pragma once

#include "storage/hub_settings.h"
#include "storage/service.h"

namespace brume {

// hf://[datasets/]OWNER/NAME[@REVISION]/PATH
struct HubAddress {
  explicit HubAddress(const std::string& address);  // an InputError refuses a malformed one

  std::string repository;  // with "datasets/"
  std::string revision;    // empty if none is given
  std::string path;
  std::string root;  // the address up to the path, with a closing slash
};

// Nothing unless `name` is such an address, and a model's. Models are kept in huggingface_hub's cache,
// however they are named. `revision` serves if the address gives none.
[[nodiscard]] std::optional<HubAddress> hub_model_at(const std::string& name, const std::string& revision);

// Reads such addresses. Each revision stays at the commit that it first meant, and nothing is kept on disk.
[[nodiscard]] std::shared_ptr<const Service> open_hub_storage(const HubSettings& settings);

}  // namespace brume
