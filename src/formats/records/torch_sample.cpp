#include "formats/records/torch_sample.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "formats/containers/file_view.h"
#include "formats/containers/torch_tensors.h"
#include "formats/containers/zip_archive.h"

namespace brume {
namespace {

constexpr Index kLargestPickle = Index{1} << 20;
constexpr Index kMostBytes = Index{1}
                             << 30;  // of all tensors, which may be compressed or share their storage
constexpr std::size_t kMostInnerItems = 1024;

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

// torch_tensors() looks only at the root.
void lift_inner_items(Pickle& pickle) {
  std::vector<const Pickle::Value*> inner;
  for (const Pickle::Value* value : pickle.root().items)
    if (value->kind == Pickle::Kind::Dictionary && inner.size() + value->items.size() <= kMostInnerItems)
      inner.append_range(value->items);
  const_cast<Pickle::Value&>(pickle.root()).items.insert_range(pickle.root().items.begin(), inner);
}

Arrays read_tensors(const Path& file) {
  const ZipArchive archive(file);
  std::string folder = archive.first_name();
  folder.resize(std::min(folder.find('/'), folder.size()));
  const Index size = archive.size_of(folder + "/data.pkl").value_or(0);
  if (size == 0 || size > kLargestPickle) damaged_file(file, "its data.pkl is missing or too large");
  const Array pickled = archive.read(folder + "/data.pkl", 0, {DType::U8, {size}});
  std::string_view rest(reinterpret_cast<const char*>(pickled.bytes().data()), size);
  Pickle pickle(rest, file);
  lift_inner_items(pickle);
  const auto entry = [&](const std::string& key) { return std::format("{}/data/{}", folder, key); };
  const StoredTensors stored =
      torch_tensors(pickle,
                    {[&](const std::string& key) { return archive.size_of(entry(key)).value_or(-1); },
                     [&](const std::string& key, Index offset, const TensorType& type) {
                       return archive.read(entry(key), offset, type);
                     }},
                    file);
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
