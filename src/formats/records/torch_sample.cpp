#include "formats/records/torch_sample.h"

#include <sys/mman.h>

#include <cstdio>
#include <memory>

#include "base/error.h"
#include "formats/containers/torch_file.h"

namespace brume {
namespace {

// Of all tensors, which may be compressed or share their storage.
constexpr Index kMostBytes = Index{1} << 30;

// Gives bytes a path, without leaving a copy of a remote dataset on disk.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) {
    if (!stream_ || std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size() ||
        std::fflush(stream_.get()) != 0)
      fail("There is no memory for a file of {} bytes.", bytes.size());
  }

  [[nodiscard]] std::string path() const { return std::format("/proc/self/fd/{}", fileno(stream_.get())); }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_{fdopen(memfd_create("sample", MFD_CLOEXEC), "w"),
                                                          std::fclose};
};

Arrays read_tensors(const Path& file) {
  const StoredTensors stored = open_torch_archive(file, /*nested=*/true);
  Arrays tensors;
  for (Index bytes = 0; const auto& [name, type] : stored.types) {
    bytes += type.bytes();
    if (bytes > kMostBytes)
      fail<InputError>("{} has tensors of more than {} bytes, which is the limit.", file.string(),
                       kMostBytes);
    tensors[name] = stored.read(name);
  }
  return tensors;
}

}  // namespace

Arrays read_torch_sample(std::string_view bytes, const std::string& name) {
  const MemoryFile file(bytes);
  try {
    return read_tensors(file.path());
  } catch (const InputError& problem) {
    const std::string_view message = problem.what();
    if (message.starts_with(file.path())) fail<InputError>("{}{}", name, message.substr(file.path().size()));
    fail<InputError>("{}: {}", name, message);
  }
}

}  // namespace brume
