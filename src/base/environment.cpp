#include "base/environment.h"

#include <cstdlib>

namespace brume {

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

void set_default_variable(const char* name, const char* value) { setenv(name, value, 0); }

Path cache_folder() {
  const std::string caches = environment_variable("XDG_CACHE_HOME").value_or("");
  return expand_tilde(caches.empty() ? "~/.cache" : caches) / "brume";
}

}  // namespace brume
