#include "formats/containers/zip_archive.h"

#include <zip.h>

#include <algorithm>
#include <cstdio>
#include <format>
#include <mutex>
#include <utility>

#include "base/stored_elements.h"
#include "formats/containers/file_view.h"

namespace brume {
namespace {

constexpr Index kBestCompression = 1032;  // that deflate can reach
constexpr Index kSample = 64;

}  // namespace

struct ZipArchive::Opened {
  using Reader = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

  Path file;
  Index file_size = size_of_file(file);
  std::FILE* stream = std::fopen(file.c_str(), "rb");  // which the archive closes
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive{nullptr, zip_discard};
  std::mutex mutex;

  [[noreturn]] void unreadable(const std::string& entry) const {
    damaged_file(file, std::format("its entry {:.200?} cannot be read", entry));
  }

  std::optional<zip_stat_t> find(const std::string& entry) const {
    zip_stat_t status;
    if (zip_stat(archive.get(), entry.c_str(), 0, &status) != 0) return std::nullopt;
    const Index growth = status.comp_method == ZIP_CM_STORE ? 1 : kBestCompression;
    if (std::cmp_greater(status.comp_size, file_size) || status.size > status.comp_size * growth)
      unreadable(entry);
    return status;
  }

  Reader open(const std::string& entry) const {
    Reader reader(zip_fopen(archive.get(), entry.c_str(), 0), zip_fclose);
    if (!reader) unreadable(entry);
    return reader;
  }

  Array next(const Reader& reader, const std::string& entry, const TensorType& type) const {
    const Array elements(type.dtype, type.shape);
    if (zip_fread(reader.get(), elements.bytes().data(), type.bytes()) != type.bytes()) unreadable(entry);
    return elements;
  }

  // Where an uncompressed entry starts in the file. libzip does not say, but its stream shows where it read.
  std::optional<Index> start_of(const std::string& entry) const {
    const zip_stat_t status = find(entry).value();
    if (status.comp_method != ZIP_CM_STORE) return std::nullopt;
    const Reader reader = open(entry);
    const Array sample =
        next(reader, entry, {DType::U8, {std::min(kSample, static_cast<Index>(status.size))}});
    const Index start = ftello(stream) - sample.size();
    if (start < 0 || !std::ranges::equal(map_array(file, start, sample.type()).bytes(), sample.bytes()))
      return std::nullopt;
    return start;
  }
};

ZipArchive::ZipArchive(const Path& file) : opened_(std::make_shared<Opened>(file)) {
  zip_source_t* source = zip_source_filep_create(opened_->stream, 0, ZIP_LENGTH_TO_END, nullptr);
  if (source) opened_->archive.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
  if (opened_->archive) return;
  zip_source_free(source);
  damaged_file(file, "it begins as a zip archive, but its table of contents is cut off or broken");
}

std::string ZipArchive::first_name() const {
  const std::scoped_lock lock(opened_->mutex);
  const char* name = zip_get_name(opened_->archive.get(), 0, 0);
  return name ? name : "";
}

std::optional<Index> ZipArchive::size_of(const std::string& entry) const {
  const std::scoped_lock lock(opened_->mutex);
  return opened_->find(entry).transform(
      [](const zip_stat_t& status) { return static_cast<Index>(status.size); });
}

Array ZipArchive::read(const std::string& entry, Index offset, const TensorType& type) const {
  constexpr Index kMostSkipped = 1 << 20;
  const std::scoped_lock lock(opened_->mutex);
  if (const auto start = opened_->start_of(entry)) return map_array(opened_->file, *start + offset, type);
  const Opened::Reader reader = opened_->open(entry);
  for (Index left = offset; left > 0; left -= kMostSkipped)
    opened_->next(reader, entry, {DType::U8, {std::min(left, kMostSkipped)}});
  return opened_->next(reader, entry, type);
}

}  // namespace brume
