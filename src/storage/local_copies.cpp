#include "storage/local_copies.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/environment.h"
#include "base/progress.h"
#include "storage/partial_file.h"
#include "storage/postponement.h"

namespace brume {
namespace {

namespace fs = std::filesystem;

constexpr Index kPiece = 64 << 20;

[[noreturn]] void no_room(std::string_view what, const fs::filesystem_error& problem) {
  fail("Cannot keep {} in {}: {}. Set XDG_CACHE_HOME to a folder that can take it.", what,
       cache_folder().string(), problem.code().message());
}

}  // namespace

Path local_place(std::string_view kind, std::string_view key) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  std::string name;
  for (const unsigned char byte : std::span(digest).first(16)) name += std::format("{:02x}", byte);
  return cache_folder() / kind / name;
}

void download(const InputFile& file, const Path& destination) try {
  if (is_file(destination)) return;
  const auto& [address, size, version] = file.info();
  const Path partial = destination.parent_path() / ".partial";
  if (download_waits(address, size)) {
    postpone({address, size - bytes_downloaded(partial), destination}, size,
             [&](Index offset, std::span<char> into) { file.read(offset, into); });
  }
  const SharedFile guard(destination.parent_path() / ".lock");
  guard.lock(address);
  if (is_file(destination)) return;
  const SharedFile out(partial);
  Index have = size_of_file(partial);
  require_room_to_grow(partial, size - have);
  Progress progress(std::format("Downloading {} (MB)", address), size / kMegabyte, have / kMegabyte);
  for (std::string piece; have < size;) {
    piece.resize(std::min(kPiece, size - have));
    file.read(have, std::span(piece));
    out.write(have, piece);
    have += std::ssize(piece);
    if (size > kPiece) progress.update(have / kMegabyte);
  }
  out.flush();
  fs::rename(partial, destination);
} catch (const fs::filesystem_error& problem) {
  no_room(std::format("a copy of {} ({} bytes)", file.info().address, file.info().size), problem);
}

// Each folder is in use while its .lock is held.
ScratchFolder::ScratchFolder() try {
  const Path all = cache_folder() / "scratch";
  fs::create_directories(all);
  const Descriptor turn(all / ".lock", O_WRONLY | O_CREAT);
  flock(turn.number(), LOCK_EX);
  for (const fs::directory_entry& other : fs::directory_iterator(all)) {
    const Descriptor lock(other.path() / ".lock", O_WRONLY);
    if (std::error_code ignored; flock(lock.number(), LOCK_EX | LOCK_NB) == 0) fs::remove_all(other, ignored);
  }
  std::string name = all / "XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw fs::filesystem_error("", all, {errno, std::generic_category()});
  lock_.emplace(Path(name) / ".lock").lock(name);
  path_ = Path(name) / "files";
  fs::create_directory(path_);
} catch (const fs::filesystem_error& problem) {
  no_room("temporary files", problem);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_.parent_path(), ignored);
}

}  // namespace brume
