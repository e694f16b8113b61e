#include "support/engines.h"

#include "base/environment.h"

namespace brume::testing {

XlaSettings xla_under_test() {
  XlaSettings settings = xla_on_mesh({1, 1, 1, 1});
  settings.mesh = {};
  settings.memory_fraction = 0.04;  // several of these programs may share a card
  const std::optional<std::string> hardware = environment_variable("BRUME_TEST_HARDWARE");
  if (hardware == "gpu") settings.platform = Platform::Gpu;
  if (hardware == "tpu") settings.platform = Platform::Tpu;
  return settings;
}

XlaSettings xla_on_mesh(const Mesh::Sizes& sizes) {
  return {.cpu_devices = Mesh{sizes}.devices(), .mesh = {sizes}, .cache = cache_folder() / "xla-tests"};
}

}  // namespace brume::testing
