#include "formats/containers/torch_file.h"

#include "base/error.h"
#include "formats/containers/file_view.h"
#include "formats/containers/torch_tensors.h"
#include "formats/containers/zip_archive.h"
#include "formats/raw_bytes.h"

namespace brume {
namespace {

constexpr Index kLargestPickle = Index{256} << 20;
constexpr Index kStreamVersion = 1001;

struct Place {
  Index offset;
  Index bytes;
};

// The storages follow in the order of `keys`, each after a count of its elements. Only the pickle says how
// large an element is.
std::map<std::string, Place> find_storages(const Pickle& contents, const Pickle& keys, std::string_view whole,
                                           Index offset, const Path& file) {
  std::map<std::string, TorchStorage, std::less<>> storages;
  for (const Pickle::Value& value : contents.values()) {
    // The source code of a saved module's class is stored under such an id too.
    if (value.kind != Pickle::Kind::Persistent || value.items[0]->items.empty() ||
        value.items[0]->items[0]->text != "storage")
      continue;
    const TorchStorage storage = TorchStorage::of(value, file);
    storages.emplace(storage.key, storage);
  }
  std::map<std::string, Place> places;
  for (const Pickle::Value* key : keys.root().items) {
    const auto found = storages.find(key->text);
    if (found == storages.end()) damaged_file(file, "it lists a storage that no tensor has");
    const TorchStorage& storage = found->second;
    const Index bytes = storage.bytes(file);
    offset += sizeof(Index);
    if (bytes < 0 || bytes > std::ssize(whole) - offset)
      damaged_file(file, "it ends before its last tensor does");
    if (load_little_endian<Index>(whole, offset - sizeof(Index)) != storage.size)
      damaged_file(file, "a storage does not have the size that its pickle gives");
    places[storage.key] = {offset, bytes};
    offset += bytes;
  }
  return places;
}

}  // namespace

StoredTensors open_torch_archive(const Path& file, bool nested) {
  const ZipArchive archive(file);
  const std::string first = archive.first_name();
  const std::string folder = first.substr(0, first.find('/') + 1);
  const auto read_whole = [&](const char* name) -> std::optional<Array> {
    const std::optional<Index> size = archive.size_of(folder + name);
    if (size > kLargestPickle) damaged_file(file, std::format("its {} has {} bytes", name, *size));
    return size.transform([&](Index bytes) { return archive.read(folder + name, 0, {DType::U8, {bytes}}); });
  };
  if (const auto order = read_whole("byteorder"); order && as_chars(order->bytes()) != "little")
    fail<InputError>("{} is not little-endian. Save it as a safetensors file.", file.string());
  const std::optional<Array> pickled = read_whole("data.pkl");
  if (!pickled) {
    fail<InputError>(
        "{} is a zip archive, but not PyTorch's: it has no data.pkl. If it holds a model, unpack it.",
        file.string());
  }
  std::string_view bytes = as_chars(pickled->bytes());
  const std::string data = folder + "data/";
  return torch_tensors(Pickle(bytes, file),
                       {[=](const std::string& key) { return archive.size_of(data + key).value_or(-1); },
                        [=](const std::string& key, Index offset, const TensorType& type) {
                          return archive.read(data + key, offset, type);
                        }},
                       file, nested);
}

StoredTensors open_torch_stream(const Path& file) {
  const FileView view(file);
  std::string_view rest = view.bytes();
  const auto next_integer = [&] { return Pickle(rest, file).root().integer; };
  next_integer();  // a magic number
  if (rest.empty() || next_integer() != kStreamVersion)
    fail<InputError>("{} is a Python pickle, but not one that torch.save wrote.", file.string());
  next_integer();  // a description of the machine
  const Pickle contents(rest, file);
  const Pickle keys(rest, file);
  const auto places = std::make_shared<const std::map<std::string, Place>>(
      find_storages(contents, keys, view.bytes(), std::ssize(view.bytes()) - std::ssize(rest), file));
  return torch_tensors(
      contents,
      {[=](const std::string& key) { return places->contains(key) ? places->at(key).bytes : -1; },
       [=](const std::string& key, Index offset, const TensorType& type) {
         return map_array(file, places->at(key).offset + offset, type);
       }},
      file);
}

}  // namespace brume
