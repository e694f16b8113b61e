#include "base/file_checksum.h"

#include <xxhash.h>

#include <fstream>
#include <vector>

#include "base/digest.h"
#include "base/error.h"
#include "base/phase.h"

namespace brume {

// Not mapped: a bad sector would then be a bus error.
FileChecksum checksum_of_file(const Path& file) {
  std::ifstream in(file, std::ios::binary);
  if (!in) fail<InputError>("Cannot read {}: {}.", file.string(), std::generic_category().message(errno));
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  XXH3_128bits_reset(state.get());
  Index bytes = 0;
  for (std::vector<char> piece(1 << 18); in; bytes += in.gcount()) {
    in.read(piece.data(), std::ssize(piece));
    XXH3_128bits_update(state.get(), piece.data(), in.gcount());
    note_progress();
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return {bytes, Digest{hash.high64, hash.low64}.text()};
}

}  // namespace brume
