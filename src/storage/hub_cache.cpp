#include "storage/hub_cache.h"

#include <system_error>

#include "base/error.h"
#include "base/log.h"
#include "storage/descriptor.h"
#include "storage/partial_file.h"

namespace brume {
namespace {

namespace fs = std::filesystem;

Path incomplete(const Path& blob) { return blob.string() + ".incomplete"; }

// Extends `partial` to the blob's size, and says whether that made it the blob.
bool complete(const Path& partial, const Blob& blob, const HubCache::Download& download) {
  const SharedFile out(partial);
  const Index have = size_of_file(partial);
  require_room_to_grow(partial, blob.size - have);
  if (have < blob.size)
    download(have, [&](Index position, std::string_view bytes) { out.write(position, bytes); });
  out.flush();
  return blob.is_held_by(partial);
}

void store(const Path& destination, const Blob& blob, const std::string& file,
           const HubCache::Download& download) {
  const Path partial = incomplete(destination);
  for (int attempt = 0; attempt < 2; ++attempt) {  // what an earlier run left may be the damaged part
    if (complete(partial, blob, download)) {
      fs::rename(partial, destination);
      return;
    }
    fs::remove(partial);
  }
  fail("{} was downloaded twice, and neither copy matched its checksum. Check HF_ENDPOINT and any proxy.",
       file);
}

std::string folder_name(const Path& repository) {
  std::string name = "models";
  for (const Path& part : repository) name += "--" + part.string();
  return name;
}

}  // namespace

HubCache::HubCache(const Path& root, const std::string& repository)
    : folder_(root / folder_name(repository)), locks_(root / ".locks" / folder_name(repository)) {}

std::optional<std::string> HubCache::recall(const std::string& revision) const {
  const Path ref = folder_ / "refs" / revision;
  std::string commit = is_file(ref) ? read_file(ref).substr(0, 40) : revision;
  std::error_code absent;
  if (is_hexadecimal(commit, 40) && fs::is_directory(snapshot(commit), absent)) return commit;
  return std::nullopt;
}

void HubCache::remember(const std::string& revision, const std::string& commit) const {
  if (recall(revision) == commit) return;
  try {
    write_file(folder_ / "refs" / revision, commit);
  } catch (const Error& problem) {  // a cache that is read-only still serves
    log::warn("{}", problem.what());
  }
}

Index HubCache::bytes_missing(const Blob& blob) const {
  const Path whole = place_of(blob);
  if (is_file(whole) && size_of_file(whole) == blob.size) return 0;
  return blob.size - bytes_downloaded(incomplete(whole));
}

void HubCache::add(const std::string& commit, const std::string& file, const Blob& blob,
                   const Download& download) const try {
  const Path contents = place_of(blob);
  const Path link = snapshot(commit) / file;
  const SharedFile guard(locks_ / (blob.etag + ".lock"));
  guard.lock(file);
  if (is_file(link)) return;
  if (!blob.is_held_by(contents)) store(contents, blob, file, download);
  fs::create_directories(link.parent_path());
  fs::remove(link);  // one whose blob was deleted
  fs::create_symlink(contents.lexically_relative(link.parent_path()), link);
} catch (const fs::filesystem_error& problem) {
  fail("Cannot store {} ({} bytes) in {}: {}. Set HF_HUB_CACHE to keep models somewhere else.", file,
       blob.size, folder_.string(), problem.code().message());
}

}  // namespace brume
