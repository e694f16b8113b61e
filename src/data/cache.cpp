#include "data/cache.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "data/bad_samples.h"
#include "formats/records/example.h"
#include "formats/records/record.h"

namespace brume {
namespace {

// An entry is a tf.train.Example of tensors, followed by the digest of itself and its key.
constexpr std::string_view kExtension = ".v1";
constexpr std::size_t kDigestLength = 32;

// What was computed in bfloat16 takes half the room in that type, and loses nothing.
Array narrowed(const Array& array) {
  if (array.dtype() != DType::F32) return array;
  const auto is_short = [](float value) { return (std::bit_cast<std::uint32_t>(value) & 0xffffU) == 0; };
  return std::ranges::all_of(array.values<float>(), is_short) ? array.to(DType::BF16) : array;
}

}  // namespace

Cache Cache::operator/(const std::string& subfolder) const { return {storage_, Path(folder_) / subfolder}; }

std::string Cache::file_of(const Digest& key) const {
  const std::string name = key.text();
  return std::format("{}/{}/{}{}", folder_, name.substr(0, 2), name, kExtension);
}

std::optional<Arrays> Cache::find(const Digest& key) const {
  const std::optional<FileInfo> file = storage_.find(file_of(key));
  if (!file) return std::nullopt;
  Arrays arrays;
  const std::string problem = problem_of([&] {
    const std::string contents = storage_.read(*file, kLargestRecord);
    const std::string_view example(contents.data(), std::max(contents.size(), kDigestLength) - kDigestLength);
    if (!contents.ends_with(key.with(example).text())) fail<InputError>("{} is damaged.", file->address);
    for (const auto& [name, values] : parse_example(example).bytes) {
      const Array stored = parse_tensor(values.at(0));
      arrays[name] = stored.dtype() == DType::BF16 ? stored.to(DType::F32) : stored;
    }
  });
  if (problem.empty()) return arrays;
  log::warn("{} It will be made again.", problem);
  return std::nullopt;
}

Index Cache::store(const Digest& key, const Arrays& arrays) const {
  Example example;
  for (const auto& [name, array] : arrays) example.bytes[name].push_back(serialize_tensor(narrowed(array)));
  std::string contents = serialize_example(example);
  contents += key.with(contents).text();
  storage_.write(file_of(key), contents, /*durable=*/false);
  return std::ssize(contents);
}

std::unordered_set<std::string> Cache::stored_keys() const {
  std::unordered_set<std::string> keys;
  for (const FileInfo& file : storage_.list(folder_))
    if (file.size > 0 && file.address.ends_with(kExtension))
      keys.insert(file.address.substr(file.address.rfind('/') + 1, kDigestLength));
  return keys;
}

void Cache::require_room(Index bytes) const {
  if (is_remote(folder_)) return;
  std::error_code unknown;
  const std::uintmax_t available = std::filesystem::space(folder_, unknown).available;
  if (unknown || std::cmp_less(bytes, available)) return;
  fail<InputError>(
      "The encodings need about {:.1f} GB more in {}, whose disk has {:.1f} GB free. Set "
      "dataset_save_location to a folder with room, or cache_latents_text_encoder_outputs=false.",
      static_cast<double>(bytes) / 1e9, folder_, static_cast<double>(available) / 1e9);
}

}  // namespace brume
