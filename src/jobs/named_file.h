#pragma once

#include "config/options.h"

namespace brume {

// A file that an option names: by a path, or by a web, gs:// or hf:// address. Such an option
// belongs in the list of to_yaml, which saves it without credentials.
struct NamedFile {
  std::string key;
  std::string address;

  [[nodiscard]] std::string name() const;  // for messages, which leave out web addresses: they may be signed
  [[nodiscard]] std::string read(const Options& options, Index most_bytes) const;
};

}  // namespace brume
