#include "formats/records/tables/rows.h"

#include <algorithm>
#include <ranges>

#include "formats/records/dataset_files.h"
#include "formats/text.h"

namespace brume::tables {
namespace {

// The same for "File Name" and file_name.
std::string plain(std::string_view name) {
  std::string letters = folded(name);
  std::erase_if(letters, [](char letter) { return std::string_view(" \t_-").contains(letter); });
  return letters;
}

// The names that a column of pictures may have, best first. Hugging Face's image folders say file_name for
// "image", and NAME_file_name for the others.
std::vector<std::string> picture_names(const FileInfo& file, const std::string& name) {
  std::vector<std::string> names{name, name + "_file_name"};
  if (plain(name) != "image") return names;
  names.emplace_back("file_name");
  if (is_metadata_file(file.address)) std::ranges::reverse(names);
  return names;
}

std::optional<int> find_column(Names present, Names wanted) {
  for (const std::string& name : wanted) {
    auto found = std::ranges::find(present, name);
    if (found == present.end()) found = std::ranges::find(present, plain(name), plain);
    if (found != present.end()) return static_cast<int>(found - present.begin());
  }
  return std::nullopt;
}

class Unreadable : public RecordReader {
 public:
  explicit Unreadable(std::optional<Record> record) : record_(std::move(record)) {}

  std::optional<Record> next() override {
    return std::exchange(mark_, {.row = 1}) == Mark() ? record_ : std::nullopt;
  }
  Mark mark() const override { return mark_; }
  void seek(Mark mark) override { mark_ = mark; }

 private:
  std::optional<Record> record_;
  Mark mark_;
};

}  // namespace

Media ChosenColumns::media(const std::function<Media(int)>& read) const {
  Media found = video ? read(*video) : Media();
  return found.empty() && image && image != video ? read(*image) : std::move(found);
}

ChosenColumns find_columns(const FileInfo& file, Names present, const Columns& wanted) {
  std::optional<int> image = find_column(present, picture_names(file, wanted.image));
  if (!image && wanted.takes_first && !present.empty()) image = 0;
  return {
      .image = image,
      .caption = find_column(present, {&wanted.caption, 1}),
      .mask = wanted.mask.empty() ? std::nullopt : find_column(present, picture_names(file, wanted.mask)),
      .video = wanted.takes_videos ? find_column(present, picture_names(file, wanted.video)) : std::nullopt};
}

ChosenColumns require_columns(const FileInfo& file, Names present, const Columns& wanted) {
  const auto refuse = [&](std::string_view name, std::string_view option) {
    fail<ColumnError>("{} has no column \"{}\", only {:.300}. Set {} to the right one.", file.address, name,
                      std::format("{:n}", present), option);
  };
  const ChosenColumns chosen = find_columns(file, present, wanted);
  if (!chosen.video && needs_video(wanted)) refuse(wanted.video, "video_column");
  if (!chosen.has_media()) {
    if (find_column(present, picture_names(file, wanted.video)) && wanted.image == Columns().image)
      fail<ColumnError>("{} has a column of videos, but none of images. {}", file.address, kTakesNoVideos);
    if (wanted.takes_videos && wanted.image == Columns().image)
      refuse(wanted.video, "video_column or image_column");
    refuse(picture_names(file, wanted.image).front(), "image_column");
  }
  const bool lists_files =
      present.size() == 1 && is_metadata_file(file.address);  // whose captions are beside them
  if (!chosen.caption && wanted.needs_caption && !lists_files) refuse(wanted.caption, "caption_column");
  if (!chosen.mask && needs_mask(wanted)) refuse(wanted.mask, "mask_column");
  return chosen;
}

bool needs_mask(const Columns& wanted) { return !wanted.mask.empty() && wanted.mask != "mask"; }

bool needs_video(const Columns& wanted) { return wanted.takes_videos && wanted.video != Columns().video; }

std::string row_name(const FileInfo& file, Index number) {
  return std::format("{}, row {}", file.address, number);
}

Record checked(Record record, const ChosenColumns& chosen) {
  if (record.image.empty())
    return {.problem = chosen.video ? "It has no video or image." : "It has no image."};
  for (const std::string& caption : record.captions)
    if (!decode_piece(caption, TextEncoding::Utf8))
      return {.problem = "Its caption is not UTF-8 text, or holds a zero byte."};
  return record;
}

bool is_first(const FilePart& part) { return part.begin == 0 && (part.end > 0 || part.file.size == 0); }

std::unique_ptr<RecordReader> unreadable(const FilePart& part, std::string problem) {
  if (!is_first(part)) return std::make_unique<Unreadable>(std::nullopt);
  return std::make_unique<Unreadable>(Record{.where = part.file.address, .problem = std::move(problem)});
}

std::string not_of_format(std::string_view start, std::string_view format) {
  if (is_git_lfs_pointer(start))
    return std::format("It is a Git LFS pointer, not {}. Run `git lfs pull` in its folder.", format);
  return start.empty() ? "It is empty." : std::format("It is not {}.", format);
}

bool is_git_lfs_pointer(std::string_view start) { return start.starts_with("version https://git-lfs."); }

}  // namespace brume::tables
