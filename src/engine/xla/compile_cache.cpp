#include "engine/xla/compile_cache.h"

#include <algorithm>
#include <format>
#include <map>
#include <random>
#include <utility>

#include "base/digest.h"
#include "base/error.h"
#include "base/log.h"

namespace brume::xla {
namespace {

namespace fs = std::filesystem;

// A file is the digest of the rest, then this mark, its own name, the scratch bytes on one line, and the
// executable.
constexpr std::string_view kFormat = " brume-xla-cache 1 ";
constexpr std::string_view kExtension = ".brume-xla";
constexpr std::size_t kDigestLength = 32;

std::string digest(std::string_view bytes) { return digest_of(bytes).text(); }

std::string heading(const Path& file) { return std::format("{}{} ", kFormat, file.stem().string()); }

}  // namespace

CompileCache::CompileCache(Path folder, std::string context, Index limit)
    : folder_(std::move(folder)), context_(std::move(context)), limit_(limit) {}

Path CompileCache::file_of(std::string_view program) const {
  return folder_ / digest(context_ + digest(program)).append(kExtension);
}

std::optional<CompileCache::Entry> CompileCache::find(std::string_view program) const try {
  const Path file = file_of(program);
  const std::string contents = read_file(file, limit_);
  const std::string_view rest = std::string_view(contents).substr(std::min(kDigestLength, contents.size()));
  if (!contents.starts_with(digest(rest)) || !rest.starts_with(heading(file))) return std::nullopt;
  std::error_code read_only;
  fs::last_write_time(file, fs::file_time_type::clock::now(), read_only);
  return Entry{std::stoll(std::string(rest.substr(heading(file).size(), 20))),
               std::string(rest.substr(rest.find('\n') + 1))};
} catch (const InputError&) {
  return std::nullopt;
}

void CompileCache::store(std::string_view program, const Entry& entry) const try {
  const Path file = file_of(program);
  const std::string rest = std::format("{}{}\n{}", heading(file), entry.scratch_bytes, entry.executable);
  // Hosts that share the folder store the same program at the same moment.
  const Path own = std::format("{}.{:08x}", file.string(), std::random_device()());
  write_file(own, digest(rest) + rest);
  fs::rename(own, file);
  prune();
} catch (const std::runtime_error& problem) {
  log::warn("The compiled program was not cached, so the next start compiles it again. {}", problem.what());
}

void CompileCache::prune() const {
  std::multimap<fs::file_time_type, fs::directory_entry, std::greater<>> newest_first;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_))
    if (entry.path().extension() == kExtension) newest_first.emplace(entry.last_write_time(), entry);
  for (std::uintmax_t total = 0; const auto& [time, entry] : newest_first) {
    total += entry.file_size();
    if (std::cmp_greater(total, limit_)) fs::remove(entry);
  }
}

}  // namespace brume::xla
