#pragma once

#include <optional>
#include <string>

#include "base/files.h"

namespace brume::xla {

// Compiled programs on disk. It can only save time: an entry that is damaged counts as absent, and a folder
// that cannot be written gives a warning.
class CompileCache {
 public:
  struct Entry {
    Index scratch_bytes = 0;
    std::string executable;  // as the plugin serialised it
  };

  // `context` is all that the compiler's output depends on besides the program. Past `limit` bytes, the
  // entries that have been unused the longest are removed.
  CompileCache(Path folder, std::string context, Index limit = Index{10} << 30);

  [[nodiscard]] std::optional<Entry> find(std::string_view program) const;
  void store(std::string_view program, const Entry& entry) const;

 private:
  [[nodiscard]] Path file_of(std::string_view program) const;
  void prune() const;

  Path folder_;
  std::string context_;
  Index limit_;
};

}  // namespace brume::xla
