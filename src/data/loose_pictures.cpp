#include "data/loose_pictures.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <deque>
#include <map>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "base/log.h"
#include "data/bad_samples.h"
#include "data/captions.h"
#include "data/named_files.h"
#include "formats/records/datasets/file_names.h"
#include "formats/records/datasets/picture_names.h"
#include "formats/records/open.h"
#include "formats/text.h"
#include "formats/video.h"

namespace brume {
namespace {

using datasets::folder_of;

// The first that a picture has is read. Editors add their own extension to the one that is typed, and rich
// text is found so that it can be refused with the reason.
constexpr auto kCaptionEndings =
    std::to_array<std::string_view>({".txt", ".caption", ".txt.txt", ".caption.txt", ".rtf", ".txt.rtf"});
constexpr std::array kMaskEndings{".mask", "_mask", "-mask", "-masklabel"};  // before the extension

std::string_view without_extension(std::string_view file) {
  const std::size_t dot = file.rfind('.');
  return dot != std::string_view::npos && dot > folder_of(file).size() ? file.substr(0, dot) : file;
}

std::string_view relative_to(std::string_view folder, std::string_view file) {
  if (file.starts_with(folder)) file.remove_prefix(folder.size());
  return file.starts_with('/') ? file.substr(1) : file;
}

// Finds files by names that Windows or macOS would take for theirs.
class Names {
 public:
  void add(std::string_view name, const FileInfo& file) {
    exact_.emplace(name, &file);
    alike_.emplace(folded(name), &file);
  }

  [[nodiscard]] const FileInfo* find(std::string_view name) const {
    if (exact_.empty()) return nullptr;
    if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
    const auto found = alike_.find(folded(name));
    return found == alike_.end() ? nullptr : found->second;
  }

 private:
  std::unordered_map<std::string_view, const FileInfo*> exact_;
  std::unordered_map<std::string, const FileInfo*> alike_;
};

// What kohya's name for a folder says, as in 10_cat. Years and numbers such as 01 are not repeats.
struct Concept {
  Index repeats = 1;
  std::optional<std::string> caption;
  std::string folder;

  explicit Concept(std::string_view folders) {
    for (const auto part : std::views::split(folders, '/')) {
      const std::string_view name(part);
      Index number = 0;
      const std::size_t digits =
          std::from_chars(name.data(), name.data() + name.size(), number).ptr - name.data();
      if (number < 1 || number > 999 || name.starts_with('0') || !name.substr(digits).starts_with('_'))
        continue;
      repeats = number;
      caption = std::string(name.substr(digits + 1));
      folder.assign(folders.begin(), part.end());
    }
  }
};

class Finder {
 public:
  Finder(const Storage& storage, const DatasetFiles& folder, const Options& options, bool takes_videos)
      : storage_(storage), folder_(folder), options_(options), takes_videos_(takes_videos) {
    std::vector<const FileInfo*> unknown;
    for (const FileInfo& file : folder.files) {
      const std::string name = folded(std::string_view(file.address).substr(folder_of(file.address).size()));
      if (has_video_extension(name)) {
        videos_.add(without_extension(file.address), file);
        video_files_.push_back(&file);
        if (takes_videos) add_image(file);
      } else if (has_image_extension(name)) {
        add_image(file);
      } else if (is_metadata_file(name)) {
        tables_.emplace(folder_of(file.address), &file);
      } else if (std::ranges::any_of(kCaptionEndings, [&](auto ending) { return name.ends_with(ending); })) {
        add_caption(file, name);
      } else {
        const std::optional<Layout> layout = layout_of_file(name);
        if (unread_table_ == nullptr && (layout == Layout::Csv || layout == Layout::Json) &&
            !relative_to(folder.root, file.address).contains('/'))
          unread_table_ = &file;
        unknown.push_back(&file);
      }
    }
    for (const FileInfo* file : unknown) {
      if (stems_.find(without_extension(file->address)) != nullptr) continue;
      if (!is_camera_raw(file->address) && holds_image(*file))
        add_image(*file);
      else if (is_unsupported_picture(file->address))
        unsupported_.push_back(file);
    }
    std::ranges::sort(images_);
    if (options.masked_loss && options.mask_dir) list_masks(*options.mask_dir);
  }

  std::vector<LoosePicture> pictures(const std::optional<std::string>& fixed_caption) && {
    if (fixed_caption) tables_.clear();
    for (const auto& [folder, table] : tables_) {
      if (tables_.count(folder) > 1)
        fail<InputError>("{} has several metadata files, such as {}. Keep one.", folder, table->address);
      add_rows(*table);
    }
    std::vector<const FileInfo*> left_out;
    std::vector<const FileInfo*> masks;
    std::vector<const FileInfo*> covers;
    for (const FileInfo* image : images_) {
      if (listed_.contains(image)) continue;
      if (is_mask(*image)) {
        masks.push_back(image);
      } else if (is_below_table(image->address)) {
        left_out.push_back(image);
      } else if (is_cover(*image)) {
        covers.push_back(image);
      } else {
        add({.image = *image, .caption = fixed_caption}, /*looks_beside=*/!fixed_caption);
      }
    }
    const auto is_of_video = [](const LoosePicture& found) {
      return has_video_extension(found.image.address);
    };
    if (!takes_videos_ && !video_files_.empty() && std::ranges::all_of(found_, is_of_video))
      refuse_videos(folder_.root, *video_files_.front());
    const auto lacks_caption = [](const LoosePicture& found) {
      return !found.caption && !found.caption_file;
    };
    if (unread_table_ != nullptr && tables_.empty() && std::ranges::any_of(found_, lacks_caption))
      log::warn(
          "{} is not read. If it holds the captions, set hf_train_files to it, or name it metadata.csv or "
          "metadata.jsonl.",
          unread_table_->address);
    if (!masks.empty() && !options_.masked_loss)
      log::warn("Some images are named like masks, which only masked_loss uses: {} in all, starting with {}.",
                masks.size(), masks[0]->address);
    if (!left_out.empty())
      log::warn("Leaving out images that the metadata does not list: {} in all, starting with {}.",
                left_out.size(), left_out[0]->address);
    report_unsupported();
    if (!fixed_caption) warn_of_stray_captions();
    if (!covers.empty())
      log::info(
          "Leaving out images that share their name with a video: {} in all, starting with {}. Rename them "
          "to train on them too.",
          covers.size(), covers[0]->address);
    for (const auto& [folder, said] : concepts_)
      log::info("{} is shown {} times an epoch, as its name asks.{}", folder, said.first,
                said.second ? " Its name also captions the images that have no caption." : "");
    if (found_.empty()) {
      const std::string_view media = takes_videos_ ? "videos or images" : "images";
      fail<InputError>(
          "{} has no {}. Name a folder of {} with .txt captions, metadata.jsonl or metadata.csv.",
          folder_.root, tables_.empty() ? media : "rows in its metadata", media);
    }
    return std::move(found_);
  }

 private:
  void add_image(const FileInfo& file) {
    images_.push_back(&file);
    stems_.add(without_extension(file.address), file);
  }

  void add_caption(const FileInfo& file, std::string_view name) {
    if (!name.starts_with("readme.") && !name.starts_with("license.")) caption_files_.push_back(&file);
    for (auto [ending, names] : std::views::zip(kCaptionEndings, captions_)) {
      if (!name.ends_with(ending)) continue;
      const std::string_view stem = without_extension(file.address);
      names.add(std::ranges::count(ending, '.') == 1 ? stem : without_extension(stem), file);
    }
  }

  void report_unsupported() const {
    std::vector<const FileInfo*> left_out = unsupported_;
    std::erase_if(left_out, [&](const FileInfo* file) { return listed_.contains(file); });
    if (!left_out.empty()) warn_of_unsupported_pictures(left_out.size(), left_out[0]->address);
  }

  void warn_of_stray_captions() const {
    // A pattern or a split chooses among a folder's pictures, but brings all of its captions.
    if (!options_.train_data_dir || !is_default(options_, "train_split")) return;
    std::unordered_set<const FileInfo*> owned;
    for (const auto* files : {&images_, &video_files_, &unsupported_})
      for (const FileInfo* file : *files)
        for (const Names& names : captions_)
          owned.insert({names.find(file->address), names.find(without_extension(file->address))});
    std::vector<const FileInfo*> stray = caption_files_;
    std::erase_if(
        stray, [&](const FileInfo* file) { return owned.contains(file) || is_below_table(file->address); });
    if (stray.empty()) return;
    log::warn(
        "Some text files belong to no picture: {} in all, starting with {}. If they are captions, name each "
        "like its picture, as cat.txt for cat.jpg.",
        stray.size(), stray[0]->address);
  }

  // Browsers save "photo.jpg_large", and pictures with no extension at all. A caption is a sign of one too.
  [[nodiscard]] bool holds_image(const FileInfo& file) const {
    constexpr Index kLargestTried = Index{64} << 20;
    const std::string extension = file.address.substr(without_extension(file.address).size());
    const bool may_be = extension.empty() || caption_beside(file.address) != nullptr ||
                        has_image_extension("a" + extension.substr(0, extension.find_first_of("_:?")));
    return may_be && problem_of([&] {
                       const std::string bytes = storage_.read(file, kLargestTried);
                       if (!takes_videos_ || !is_video(bytes))
                         std::ignore = inspect_image(bytes, file.address);
                     }).empty();
  }

  // The still of a Live Photo, or a thumbnail, unless it has a caption that the video does not share.
  [[nodiscard]] bool is_cover(const FileInfo& image) const {
    const FileInfo* video = takes_videos_ ? videos_.find(without_extension(image.address)) : nullptr;
    if (video == nullptr || has_video_extension(image.address)) return false;
    const FileInfo* caption = caption_beside(image.address);
    return caption == nullptr || caption == caption_beside(video->address);
  }

  void list_masks(const std::string& folder) {
    mask_files_ = storage_.list(folder);
    if (mask_files_.empty()) fail<InputError>("mask_dir is {}, which holds no files.", folder);
    for (const FileInfo& file : mask_files_)
      if (has_image_extension(file.address))
        masks_.add(without_extension(relative_to(folder, file.address)), file);
  }

  void add_rows(const FileInfo& table) {
    const FilePart whole{table};
    const auto reader = open_records(storage_, layout_of_file(table.address).value_or(Layout::Json), whole,
                                     columns_of(options_, takes_videos_));
    while (const std::optional<Record> row = reader->next()) {
      LoosePicture picture{.row = row->where, .problem = row->problem};
      if (picture.problem.empty())
        picture.problem = problem_of([&] {
          if (row->image.path.empty()) fail<InputError>("No image is named.");
          picture.image = locate(row->image.path, table);
          if (!row->mask.path.empty()) picture.mask = locate(row->mask.path, table);
        });
      if (picture.problem.empty() && is_of_another_split(picture.image)) continue;
      if (row->captions.empty()) add(picture, /*looks_beside=*/true);
      for (const std::string& caption : row->captions) {
        picture.caption = caption;
        add(picture, /*looks_beside=*/false);
      }
    }
  }

  FileInfo locate(const std::string& named, const FileInfo& table) {
    if (normal_addresses_.empty())
      for (const FileInfo& file : folder_.files)
        normal_names_.add(normal_addresses_.emplace_back(normal(file.address)), file);
    std::vector<std::string> places = places_of(named, table.address, folder_.root);
    places.push_back(
        std::format("{}train/{}", folder_of(table.address), named));  // as DiffSynth-Studio has it
    for (const std::string& place : places) {
      if (const FileInfo* file = normal_names_.find(normal(place))) {
        listed_.insert(file);
        return *file;
      }
    }
    return find_named(storage_, named, table.address, folder_.root);
  }

  // A table above the folders of several splits may name the images of them all.
  [[nodiscard]] bool is_of_another_split(const FileInfo& image) const {
    const std::string name = normal(image.address);
    return normal_names_.find(name) == nullptr &&
           (has_image_extension(name) || (takes_videos_ && has_video_extension(name))) && is_inside(name);
  }

  // Below the root, and not hidden.
  [[nodiscard]] bool is_inside(const std::string& file) const {
    const std::string path = Path(normal(file)).lexically_relative(normal(folder_.root));
    return !path.empty() && !path.starts_with('.') && !path.contains("/.");
  }

  static std::string normal(const std::string& address) { return Path(address).lexically_normal(); }

  void add(LoosePicture picture, bool looks_beside) {
    if (std::ssize(found_) == options_.max_train_samples) return;
    const std::string& image = picture.image.address;
    if (const FileInfo* file = looks_beside ? caption_beside(image) : nullptr) picture.caption_file = *file;
    if (const FileInfo* file = options_.masked_loss && !picture.mask ? mask_of(image) : nullptr)
      picture.mask = *file;
    if (const Concept named(std::format("{}/{}", root_name_, folder_of(relative_to(folder_.root, image))));
        named.caption && options_.folder_repeats && is_inside(image)) {
      auto& [repeats, captions] = concepts_[named.folder];
      repeats = picture.repeats = named.repeats;
      if (!picture.caption && !picture.caption_file && !options_.default_caption) {
        picture.caption = named.caption;
        captions = true;
      }
    }
    found_.push_back(std::move(picture));
  }

  [[nodiscard]] const FileInfo* caption_beside(std::string_view image) const {
    for (const Names& names : captions_)
      for (const std::string_view stem : {image, without_extension(image)})
        if (const FileInfo* file = names.find(stem)) return file;
    return nullptr;
  }

  [[nodiscard]] const FileInfo* mask_of(std::string_view image) const {
    const std::string stem(without_extension(image));
    if (options_.mask_dir) {
      const FileInfo* file = masks_.find(relative_to(folder_.root, stem));
      return file != nullptr ? file : masks_.find(stem.substr(folder_of(stem).size()));
    }
    for (const char* ending : kMaskEndings)
      if (const FileInfo* file = stems_.find(stem + ending); file != nullptr && is_mask(*file)) return file;
    return nullptr;
  }

  // A picture of someone in a mask has a caption of its own.
  [[nodiscard]] bool is_mask(const FileInfo& image) const {
    const std::string_view stem = without_extension(image.address);
    return std::ranges::any_of(kMaskEndings, [&](std::string_view ending) {
      const std::size_t start = stem.size() - std::min(ending.size(), stem.size());
      return strncasecmp(stem.data() + start, ending.data(), ending.size()) == 0 &&
             stems_.find(stem.substr(0, start)) != nullptr && caption_beside(image.address) == nullptr;
    });
  }

  [[nodiscard]] bool is_below_table(std::string_view file) const {
    for (std::string_view folder = folder_of(file); !folder.empty();
         folder = folder_of(folder.substr(0, folder.size() - 1)))
      if (tables_.contains(folder)) return true;
    return false;
  }

  const Storage& storage_;
  const DatasetFiles& folder_;
  const Options& options_;
  bool takes_videos_;
  std::string root_name_ =
      (std::filesystem::absolute(folder_.root) / "").lexically_normal().parent_path().filename();

  std::vector<const FileInfo*> images_;
  Names stems_;   // of those
  Names videos_;  // by their stems
  std::vector<const FileInfo*> video_files_;
  std::vector<const FileInfo*> unsupported_;  // pictures that have no readable namesake
  std::vector<const FileInfo*> caption_files_;
  const FileInfo* unread_table_ = nullptr;  // in the root, and not named as metadata
  std::array<Names, kCaptionEndings.size()> captions_;
  std::multimap<std::string_view, const FileInfo*> tables_;  // by folder
  std::vector<FileInfo> mask_files_;
  Names masks_;  // of those, by their stems below mask_dir

  std::deque<std::string> normal_addresses_;  // that normal_names_ refers to
  Names normal_names_;
  std::unordered_set<const FileInfo*> listed_;
  std::map<std::string, std::pair<Index, bool>> concepts_;  // the repeats, and whether the name is a caption
  std::vector<LoosePicture> found_;
};

}  // namespace

std::string LoosePicture::read_caption(const Storage& storage, const Options& options) const {
  if (!caption_file) return finished_caption(caption, image.address, options);
  return finished_caption(decode_text(storage.read(*caption_file, kLongestCaption), caption_file->address),
                          image.address, options);
}

std::vector<LoosePicture> find_loose_pictures(const Storage& storage, const DatasetFiles& folder,
                                              const Options& options, bool takes_videos,
                                              const std::optional<std::string>& fixed_caption) {
  return Finder(storage, folder, options, takes_videos).pictures(fixed_caption);
}

Columns columns_of(const Options& options, bool takes_videos) {
  return {.image = options.image_column,
          .caption = options.caption_column,
          .mask = options.masked_loss ? options.mask_column : "",
          .needs_caption = !options.default_caption || options.given("caption_column"),
          .video = options.video_column,
          .takes_videos = takes_videos};
}

}  // namespace brume
