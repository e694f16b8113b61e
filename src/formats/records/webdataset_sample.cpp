#include "formats/records/webdataset_sample.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/ascii.h"
#include "base/json.h"
#include "formats/text.h"
#include "formats/video.h"

namespace brume::webdataset {
namespace {

constexpr Index kLargestText = Index{16} << 20;

bool is_picture(const std::string& suffix) { return has_image_extension("a." + suffix); }

// "mask" names both 7.mask and 7.mask.png.
bool is_picture_named(const std::string& suffix, const std::string& column) {
  const std::string name = lower_case(column);
  return !name.empty() && (suffix == name || (suffix.starts_with(name + ".") && is_picture(suffix)));
}

bool is_video_named(const std::string& suffix, const std::string& column) {
  const std::string name = lower_case(column);
  return suffix == name ||
         (suffix.starts_with(name + ".") && (is_picture(suffix) || has_video_extension("a." + suffix)));
}

std::vector<std::string> own_caption_members(const Columns& columns) {
  const std::string name = lower_case(columns.caption);
  if (name == "json") return {};
  return {name, name + ".txt"};
}

const std::vector<std::string> kUsualCaptionMembers{"txt", "text", "caption"};

template <class Test>
std::vector<std::string> suffixes_that(const Members& members, const Test& test) {
  return members | std::views::keys | std::views::filter(test) | std::ranges::to<std::vector>();
}

// 7.jpg comes before 7.depth.png.
std::string only_one(std::vector<std::string> suffixes, std::string_view kind) {
  const auto has_label = [](const std::string& suffix) { return suffix.contains('.'); };
  if (!std::ranges::all_of(suffixes, has_label)) std::erase_if(suffixes, has_label);
  if (suffixes.size() > 1)
    fail<InputError>("It has several {0}s: {1:n}. Set {0}_column to one of them.", kind, suffixes);
  return suffixes.front();
}

std::string media_suffix(const Members& members, const Columns& columns) {
  auto videos =
      suffixes_that(members, [&](const auto& suffix) { return is_video_named(suffix, columns.video); });
  if (videos.empty())
    videos = suffixes_that(members, [&](const auto& suffix) { return is_video_member(suffix, columns); });
  if (columns.takes_videos && !videos.empty()) return only_one(videos, "video");

  auto images =
      suffixes_that(members, [&](const auto& suffix) { return is_picture_named(suffix, columns.image); });
  if (images.empty()) {
    images = suffixes_that(members, [&](const auto& suffix) {
      return is_picture(suffix) && !is_picture_named(suffix, columns.mask) &&
             !is_picture_named(suffix, "mask");
    });
  }
  if (!images.empty()) return only_one(images, "image");
  if (!videos.empty()) fail<InputError>("It has a video, but no image. {}", kTakesNoVideos);
  fail<InputError>("It has no {}. A sample's files must be neighbours in the archive.",
                   columns.takes_videos ? "video or image" : "image");
}

std::optional<std::vector<std::string>> captions_in_text(const Members& members,
                                                         const std::vector<std::string>& suffixes) {
  for (const std::string& suffix : suffixes)
    if (const auto member = members.find(suffix); member != members.end())
      return std::vector{single_spaced(decode_text(member->second, std::format("Its .{} file", suffix)))};
  return std::nullopt;
}

std::optional<std::vector<std::string>> captions_in_json(const Members& members, const std::string& key) {
  const auto member = members.find("json");
  if (member == members.end()) return std::nullopt;
  const std::string name = "Its .json file";
  const Json fields = parse_json(decode_text(member->second, name), name);
  const auto field = fields.find(key);
  if (field == fields.end() || field->is_null()) return std::nullopt;
  std::vector<std::string> captions;
  for (const Json& caption : *field) {  // a lone text is a range of one
    if (!caption.is_string() || field->is_object())
      fail<InputError>("{} has neither a text nor a list of texts as \"{}\".", name, key);
    captions.push_back(single_spaced(caption.get_ref<const std::string&>()));
  }
  return captions;
}

std::vector<std::string> captions_of(const Members& members, const std::string& image,
                                     const Columns& columns) {
  auto captions = captions_in_text(members, own_caption_members(columns));
  // No other caption may stand in for the one that the user chose.
  if (columns.caption != Columns().caption && columns.caption != "caption" && columns.caption != "json")
    return (captions ? captions : captions_in_json(members, columns.caption))
        .value_or(std::vector<std::string>());
  if (!captions && columns.caption != Columns().caption) captions = captions_in_json(members, "caption");
  if (!captions) captions = captions_in_text(members, kUsualCaptionMembers);
  // 7.v2.txt goes with 7.v2.jpg.
  if (!captions) captions = captions_in_text(members, {image.substr(0, image.rfind('.') + 1) + "txt"});
  if (!captions) captions = captions_in_json(members, columns.caption);
  if (!captions) captions = captions_in_json(members, "caption");
  return captions.value_or(std::vector<std::string>());
}

}  // namespace

bool is_video_member(const std::string& suffix, const Columns& columns) {
  return has_video_extension("a." + suffix) || is_video_named(suffix, columns.video);
}

std::optional<Index> size_limit(const std::string& suffix, const Columns& columns) {
  if (columns.takes_videos && is_video_member(suffix, columns)) return kLargestRecord;
  if (is_picture(suffix) || is_picture_named(suffix, columns.image) || is_picture_named(suffix, columns.mask))
    return kLargestRecord;
  if (suffix == "json" || suffix.ends_with(".txt") || std::ranges::contains(kUsualCaptionMembers, suffix) ||
      std::ranges::contains(own_caption_members(columns), suffix))
    return kLargestText;
  return std::nullopt;
}

Record record_of(Members members, const Columns& columns) try {
  const std::string image = media_suffix(members, columns);
  Record record{.captions = captions_of(members, image, columns)};
  const auto masks =
      suffixes_that(members, [&](const auto& suffix) { return is_picture_named(suffix, columns.mask); });
  if (!masks.empty()) record.mask.bytes = members.at(masks.front());
  record.image.bytes = std::move(members.at(image));
  if (record.image.empty()) fail<InputError>("Its .{} file is empty.", image);
  return record;
} catch (const InputError& error) {
  return {.problem = error.what()};
}

}  // namespace brume::webdataset
