#pragma once

#include "engine/xla/plugin.h"
#include "engine/xla/settings.h"

namespace brume::xla {

// Hardware by its name: "h100x8" for cards, and Google Cloud's "v5p-8", "v5e-16" or "v6e-4".
class Topology {
 public:
  explicit Topology(const std::string& name);  // an InputError lists the names that there are

  [[nodiscard]] Platform platform() const { return platform_; }

  // What a plugin needs to describe it.
  struct Request {
    std::string name;
    NamedValues options;
    Index device_bytes = 0;
  };
  [[nodiscard]] Request request(const Path& plugin_file) const;

 private:
  Platform platform_ = Platform::Gpu;
  std::string model_;
  Index chips_ = 0;
};

}  // namespace brume::xla
