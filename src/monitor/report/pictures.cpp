// The previews and the contact sheet.
#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>
#include <set>

#include "formats/image.h"
#include "monitor/report/numbers.h"
#include "monitor/report/sections.h"
#include "storage/base64.h"

namespace brume::report {
namespace {

// Of files, which grow by a third in the page.
constexpr Index kPreviewBytes = 4'200'000;
constexpr Index kSheetBytes = 2'400'000;

constexpr Index kMostColumns = 10;
constexpr Index kMostPrompts = 32;
constexpr Index kMostSamples = 64;
constexpr Index kLongestCaption = 1000;
constexpr Index kLongestTinySide = 96;  // such pictures are enlarged without blurring

std::string data_uri(const Path& file, const std::string& bytes) {
  const std::map<Path, std::string_view> types{{".png", "png"}, {".gif", "gif"}};
  const auto type = types.find(file.extension());
  return std::format("data:image/{};base64,{}", type == types.end() ? "jpeg" : type->second,
                     base64_of(bytes));
}

// An <img>, whose bytes are taken from `room`. Nothing if it is missing, damaged or too large for that.
Html embedded(const Storage& storage, const Thumbnail& thumbnail, std::string_view description, Index& room) {
  try {
    const std::string bytes = storage.read(thumbnail.address, room);
    const auto [height, width] = inspect_image(bytes, thumbnail.address).size;
    room -= std::ssize(bytes);
    return Html::start_tag("img", {{"class", std::max(height, width) <= kLongestTinySide ? "tiny" : ""},
                                   {"width", std::to_string(width)},
                                   {"height", std::to_string(height)},
                                   {"alt", description},
                                   {"src", data_uri(thumbnail.address, bytes)}});
  } catch (const Error&) {
    return {};
  }
}

// Long ones are cut to a few lines, until they are clicked.
Html caption(std::string_view text, std::string_view if_empty) {
  if (text.empty()) return element("p", {{"class", "caption absent"}}, {if_empty});
  return element("p", {{"class", "caption"}, {"dir", "auto"}, {"tabindex", "0"}},
                 {shortened(text, kLongestCaption)});
}

// With the first and the last.
std::vector<Index> evenly_spread(const std::vector<Index>& steps, Index most) {
  std::vector<Index> chosen(std::min(std::ssize(steps), most), steps.back());
  for (Index i = 0; i + 1 < std::ssize(chosen); ++i)
    chosen[i] = steps[std::llround(1.0 * i * (std::ssize(steps) - 1) / (std::ssize(chosen) - 1))];
  return chosen;
}

// How many fit, judged with a margin by the first and the last.
Index room_in_previews(const History& history) {
  const auto size_of = [&](const Thumbnail& preview) -> Index {
    try {
      return history.storage.require(preview.address).size;
    } catch (const Error&) {
      return 0;
    }
  };
  const Index both = size_of(history.previews.front()) + size_of(history.previews.back());
  return std::max<Index>(kPreviewBytes / (1 + (both * 2 / 3)), 1);
}

Html note(const std::string& text) { return element("p", {{"class", "note"}}, {text}); }

}  // namespace

Html previews(const History& history) {
  if (history.previews.empty()) return {};
  std::map<Index, std::map<Index, const Thumbnail*>> rows;  // by prompt and step
  std::set<Index> all_steps;
  for (const Thumbnail& preview : history.previews) {
    rows[preview.number][preview.step] = &preview;
    all_steps.insert(preview.step);
  }
  const Index places = room_in_previews(history);
  const Index prompts = std::min({std::ssize(rows), kMostPrompts, std::max<Index>(places / 2, 1)});
  const std::vector steps =
      evenly_spread({std::from_range, all_steps}, std::min(kMostColumns, places / prompts));

  Index room = kPreviewBytes;
  Html table;
  for (const auto& row : rows | std::views::values | std::views::take(prompts)) {
    const std::string& prompt = row.rbegin()->second->caption;
    Html cells;
    for (const Index step : steps) {
      const Html picture =
          row.contains(step) ? embedded(history.storage, *row.at(step), "Preview", room) : Html();
      cells += element("figure", {},
                       {picture.empty() ? element("div", {{"class", "missing"}}) : picture,
                        element("figcaption", {}, {element("span", {}, {"step "}), grouped(step)})});
    }
    table += element("div", {{"class", "prompt"}},
                     {caption(prompt, "no prompt"), element("div", {{"class", "strip"}}, {cells})});
  }
  if (room == kPreviewBytes) return {};
  std::string text = "The same prompts and seeds, after more and more steps.";
  if (steps.size() < all_steps.size())
    text += std::format(" {} of {} rounds are shown.", steps.size(), grouped(std::ssize(all_steps)));
  if (prompts < std::ssize(rows))
    text += std::format(" {} of {} prompts are shown.", prompts, grouped(std::ssize(rows)));
  Html html = note(text);
  html +=
      element("div", {{"class", "previews"}, {"style", std::format("--columns:{}", steps.size())}}, {table});
  return html;
}

Html contact_sheet(const History& history) {
  Index room = kSheetBytes;
  Index shown = 0;
  bool has_latents = false;
  Html cards;
  for (const Thumbnail& sample : std::views::take(history.seen, kMostSamples)) {
    const Html picture = embedded(history.storage, sample, "Training sample", room);
    if (picture.empty()) continue;
    ++shown;
    has_latents = has_latents || sample.shows_latents;
    const std::string source = shortened(sample.source, kLongestName);
    cards += element(
        "figure", {},
        {picture, sample.shows_latents ? element("span", {{"class", "tag"}}, {"latents"}) : Html(),
         element("figcaption", {},
                 {caption(sample.caption, "no caption"),
                  element("p", {{"class", "source"}, {"title", source}}, {element("bdi", {}, {source})})})});
  }
  if (shown == 0) return {};
  std::string text = "The first samples, cropped and captioned as the model got them.";
  if (has_latents) text += " Those marked “latents” came encoded, and are drawn in false colours.";
  if (shown < std::ssize(history.seen))
    text += std::format(" {} of {} are shown.", shown, grouped(std::ssize(history.seen)));
  Html html = note(text);
  html += element("div", {{"class", "sheet"}}, {cards});
  return html;
}

}  // namespace brume::report
