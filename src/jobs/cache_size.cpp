#include "jobs/cache_size.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_set>

#include "data/augmentation.h"

namespace brume {
namespace {

// Which folder is this model's cannot be told without its weights, so the fullest of the kind is taken for
// it.
Index bytes_cached(const Source& source, std::span<const FileInfo> files, const std::string& kind) {
  const std::string start = join_address(source.cache.folder(), kind);
  std::map<std::string_view, Index> folders{{"", 0}};
  for (const FileInfo& file : files)
    if (file.address.starts_with(start))
      folders[std::string_view(file.address).substr(0, file.address.find('/', start.size()))] += file.size;
  return std::ranges::max(std::views::values(folders));
}

}  // namespace

// One entry for each way to show a picture and to word a caption, but no more than the run gets to.
Index cache_bytes(const Census& census, const Source& source, const Family& family,
                  const SampleLayout& layout, const Options& options) {
  std::map<Extent, Index> entry_bytes;
  std::unordered_set<Digest> pictures;
  std::unordered_set<std::string_view> captions;
  Index framings = 0;
  Index latent_bytes = 0;
  for (const Census::Entry& entry : census.entries) {
    captions.insert(entry.caption);
    if (!pictures.insert(entry.content).second) continue;
    const auto [known, is_new] = entry_bytes.try_emplace(entry.bucket);
    if (is_new) {
      known->second =
          2 * TensorType{DType::F32, layout.latents(entry.bucket)}.bytes();  // with the deviations
      for (const auto& [name, type] : family.first_frame_conditioning(entry.bucket))
        known->second += type.bytes();
    }
    const bool is_moved = !options.center_crop && Augmentation::has_room(entry.original, entry.bucket.size);
    const Index ways = (is_moved ? Look::kCrops : 1) * (options.random_flip ? 2 : 1);
    framings += ways;
    latent_bytes += ways * known->second;
  }
  const Index wordings = std::ssize(captions) * (options.shuffle_tags ? Look::kTagOrders : 1);
  Index text_bytes = 0;
  for (const auto& [name, type] : layout.text())
    text_bytes += wordings * TensorType{options.activations_dtype, type.shape}.bytes();

  const auto real = [](Index number) { return static_cast<double>(number); };
  const double samples = real(std::max(census.likely_samples, census.examined()));
  double shown = options.num_train_epochs
                     ? real(*options.num_train_epochs) * samples
                     : real(options.max_train_steps.value_or(1)) * real(source.batch_size());
  if (options.reuse_example_batch) shown = real(source.batch_size());
  const std::vector<FileInfo> present =
      is_remote(source.cache.folder()) ? std::vector<FileInfo>() : source.storage.list(source.cache.folder());
  const auto still_to_come = [&](const std::string& kind, Index entries, Index bytes) {
    const double factor = std::min(samples / real(census.examined()), shown / real(entries));
    return std::max<Index>(std::llround(factor * real(bytes)) - bytes_cached(source, present, kind), 0);
  };
  return still_to_come("latents-", framings, latent_bytes) + still_to_come("text-", wordings, text_bytes);
}

}  // namespace brume
