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
  const Index bytes = size_of_file(file);
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  XXH3_128bits_reset(state.get());
  std::ifstream in(file, std::ios::binary);
  std::vector<char> piece(1 << 18);
  for (Index left = bytes; left > 0; left -= in.gcount()) {
    if (!in.read(piece.data(), std::min(left, std::ssize(piece))))
      fail<InputError>("Cannot read {} to its end.", file.string());
    XXH3_128bits_update(state.get(), piece.data(), in.gcount());
    note_progress();
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return {bytes, Digest{hash.high64, hash.low64}.text()};
}

}  // namespace brume
