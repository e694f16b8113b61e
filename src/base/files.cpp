#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace brume {
namespace {

using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

Stream open(const Path& file, const char* mode) { return {std::fopen(file.c_str(), mode), std::fclose}; }

std::string last_error() { return std::generic_category().message(errno); }

[[noreturn]] void cannot_read(const Path& file, const std::string& why) {
  fail<InputError>("Cannot read {}: {}.", file.string(), why);
}

[[noreturn]] void cannot_write(const Path& file) {
  fail("Cannot write {}: {}.", file.string(), last_error());
}

// A hidden neighbour of `path`. The name is fixed, so that the leavings of killed runs do not pile up.
Path beside(const Path& path, std::string_view state) {
  return path.parent_path() / std::format(".{}.{}", path.filename().string(), state);
}

// Makes a rename within `folder` survive a power cut.
void flush_folder(const Path& folder) {
  if (const Stream stream = open(folder / ".", "rb")) fsync(fileno(stream.get()));
}

}  // namespace

Path expand_tilde(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && (path == "~" || path.starts_with("~/")) ? home + path.substr(1) : path;
}

bool is_file(const Path& path) {
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent);
}

Index size_of_file(const Path& file) {
  std::error_code problem;
  const auto size = static_cast<Index>(std::filesystem::file_size(file, problem));
  if (problem) cannot_read(file, problem.message());
  return size;
}

std::string read_file(const Path& file, Index limit) {
  const Index size = size_of_file(file);
  if (size > limit)
    cannot_read(file, std::format("it has {} bytes, and the limit for such a file is {}", size, limit));
  const Stream stream = open(file, "rb");
  std::string contents(size, '\0');
  if (!stream || std::fread(contents.data(), 1, size, stream.get()) != contents.size())
    cannot_read(file, last_error());
  return contents;
}

std::shared_ptr<std::byte> map_file(const Path& file, Index offset, Index count) {
  if (count == 0) return nullptr;
  const Stream stream = open(file, "rb");
  if (!stream) cannot_read(file, last_error());
  // Touching a page past the end would be a bus error.
  if (offset + count > size_of_file(file))
    cannot_read(file, std::format("it ends before byte {}", offset + count));
  const Index lead = offset % sysconf(_SC_PAGESIZE);
  const Index length = lead + count;
  void* start =
      mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE, fileno(stream.get()), offset - lead);
  if (start == MAP_FAILED) cannot_read(file, last_error());
  madvise(start, length, MADV_POPULATE_READ);  // one call instead of a fault every few pages
  return {static_cast<std::byte*>(start) + lead, [start, length](std::byte*) { munmap(start, length); }};
}

AtomicFile::AtomicFile(Path destination)
    : destination_(std::move(destination)),
      temporary_(beside(destination_, "partial")),
      stream_(nullptr, std::fclose) {
  std::error_code reported_by_open;
  std::filesystem::create_directories(destination_.parent_path(), reported_by_open);
  stream_ = open(temporary_, "wb");
  if (!stream_) cannot_write(destination_);
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (stream_) std::filesystem::remove(temporary_, ignored);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size()) cannot_write(destination_);
}

void AtomicFile::write(std::string_view text) { write(std::as_bytes(std::span(text))); }

void AtomicFile::commit() {
  if (std::fflush(stream_.get()) != 0 || fsync(fileno(stream_.get())) != 0 ||
      std::rename(temporary_.c_str(), destination_.c_str()) != 0) {
    cannot_write(destination_);
  }
  stream_.reset();
  flush_folder(destination_.parent_path());
}

void check_writable(const Path& file) try {
  const AtomicFile never_committed(file);
} catch (const Error& problem) {
  throw InputError(problem.what());
}

void write_file(const Path& destination, std::string_view contents) {
  AtomicFile file(destination);
  file.write(contents);
  file.commit();
}

void write_folder(const Path& destination, const std::function<void(const Path&)>& fill) {
  namespace fs = std::filesystem;
  if (!destination.has_filename() && destination.has_relative_path()) {  // "model/"
    write_folder(destination.parent_path(), fill);
    return;
  }
  const Path temporary = beside(destination, "partial");
  fs::remove_all(temporary);
  fs::create_directories(temporary);
  try {
    fill(temporary);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(temporary, ignored);
    throw;
  }
  // Not renameat2's exchange, which network file systems lack. The old folder stays whole meanwhile.
  const Path replaced = beside(destination, "replaced");
  if (fs::exists(destination)) {
    fs::remove_all(replaced);
    fs::rename(destination, replaced);
  }
  fs::rename(temporary, destination);
  flush_folder(destination.parent_path());
  fs::remove_all(replaced);
}

}  // namespace brume
