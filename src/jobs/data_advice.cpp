#include "jobs/data_advice.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "base/log.h"
#include "data/buckets.h"
#include "data/workers.h"
#include "formats/records/byte_stream.h"

namespace brume {
namespace {

using Entry = Census::Entry;

constexpr Index kMostCaptionTokens = 2048;  // that the option allows

std::string tally(Index count, const Census& census) {
  return census.is_whole() ? std::format("{} in all", count)
                           : std::format("{} of the {} examined", count, census.examined());
}

// The length of a start of `text` that the encoder reads whole, and that ends between words if it can.
std::size_t readable_length(std::string_view text, const Family& family) {
  const auto at_character = [&](std::size_t length) {
    while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;
    return length;
  };
  const auto lengths = std::views::iota(Index{1}, std::ssize(text));
  const auto first_cut = std::ranges::partition_point(
      lengths, [&](Index length) { return !family.truncates(text.substr(0, at_character(length))); });
  const std::size_t length = at_character(first_cut - lengths.begin());
  const std::size_t space = text.rfind(' ', length);
  return space != std::string_view::npos && space > 0 ? space : length;
}

// A family tells only whether a caption fits, so this counts the parts that it takes, of `limit` tokens each.
Index tokens_needed(std::string_view caption, const Family& family, Index limit) {
  Index tokens = limit;
  for (; tokens <= kMostCaptionTokens && family.truncates(caption); tokens += limit) {
    const std::size_t length = readable_length(caption, family);
    if (length == 0) return kMostCaptionTokens + 1;
    caption.remove_prefix(length);
  }
  return tokens;
}

// Those that `is_hit`, if they are most of the pictures.
std::vector<const Entry*> majority(const Census& census, const std::function<bool(const Entry&)>& is_hit) {
  std::vector<const Entry*> hit;
  for (const Entry& entry : census.entries)
    if (!entry.is_encoded && is_hit(entry)) hit.push_back(&entry);
  if (2 * hit.size() <= census.entries.size()) hit.clear();
  return hit;
}

double enlargement(const Entry& entry) {
  const auto ratio = [](Index to, Index from) { return static_cast<double>(to) / static_cast<double>(from); };
  return std::max(ratio(entry.bucket.size.height, entry.original.height),
                  ratio(entry.bucket.size.width, entry.original.width));
}

double share_cropped(const Entry& entry) {
  return 1 - std::exp(-shape_distance(entry.original, entry.bucket.size));
}

// The pictures for which `harm` is at least `least`: their number, and a line for each of the worst.
std::optional<std::string> list_worst(const Census& census, double (*harm)(const Entry&), double least) {
  constexpr Index kMostListed = 5;
  std::unordered_set<std::string_view> seen;
  std::vector<const Entry*> hit;
  for (const Entry& entry : census.entries)
    if (!entry.is_encoded && harm(entry) >= least && seen.insert(entry.source).second) hit.push_back(&entry);
  if (hit.empty()) return std::nullopt;
  std::ranges::stable_sort(hit, std::greater{}, [&](const Entry* entry) { return harm(*entry); });
  std::string list = tally(std::ssize(hit), census) + (std::ssize(hit) > kMostListed ? ". The worst:" : ":");
  for (const Entry* entry : hit | std::views::take(kMostListed))
    list += std::format("\n  {}, from {} x {} to {} x {} pixels", entry->source, entry->original.width,
                        entry->original.height, entry->bucket.size.width, entry->bucket.size.height);
  return list;
}

}  // namespace

void warn_of_long_captions(const Census& census, const Family& family, const SampleLayout& layout,
                           const Options& options) {
  constexpr Index kMostMeasured = 32;
  const Index limit = layout.text().at("text").shape.front();
  std::unordered_set<std::string_view> seen;
  std::vector<const Entry*> cut;
  for (const Entry& entry : census.entries) {
    const bool may_be_cut = std::ssize(entry.caption) > limit / 2;  // a token seldom takes less than a byte
    if (may_be_cut && !entry.is_encoded && seen.insert(entry.caption).second) cut.push_back(&entry);
  }
  in_parallel(std::ssize(cut), options.tokenize_captions_num_proc, [&](Index i) {
    if (!family.truncates(cut[i]->caption)) cut[i] = nullptr;
  });
  std::erase(cut, nullptr);
  if (cut.empty()) return;

  std::ranges::stable_sort(cut, std::greater{}, [](const Entry* entry) { return entry->caption.size(); });
  std::vector<Index> needs(std::min(std::ssize(cut), kMostMeasured));
  in_parallel(std::ssize(needs), options.tokenize_captions_num_proc,
              [&](Index i) { needs[i] = tokens_needed(cut[i]->caption, family, limit); });
  const Index needed = std::ranges::max(needs);
  log::warn(
      "Some captions are too long for the text encoder, which sees only their start: {}, such as that of {}. "
      "Raise max_caption_tokens to read more: {} max_caption_tokens={}.",
      tally(std::ssize(cut), census), cut.front()->source,
      needed <= kMostCaptionTokens ? "the longest fits in" : "shorten the longest, since the most is",
      std::min(needed, kMostCaptionTokens));
}

void warn_of_duplicates(const Census& census) {
  std::unordered_map<Digest, const Entry*> firsts(census.entries.size());
  std::unordered_set<std::string_view> copies;  // one file may come often, for repeats or for each caption
  std::pair<const Entry*, const Entry*> example;
  Index recaptioned = 0;
  for (const Entry& entry : census.entries) {
    const Entry* first = firsts.emplace(entry.content, &entry).first->second;
    if (first->source == entry.source || !copies.insert(entry.source).second) continue;
    if (copies.size() == 1) example = {&entry, first};
    if (entry.caption != first->caption) ++recaptioned;
  }
  if (copies.empty()) return;
  log::warn(
      "Some samples are exact duplicates of others, so those pictures count more than the rest: {}, such as "
      "{}, which is a copy of {}. {} Unless that is meant, remove the copies and run `brume check` again.",
      tally(std::ssize(copies), census), example.first->source, example.second->source,
      recaptioned == 0 ? "Their captions are the same too."
                       : std::format("The caption differs for {} of them.", recaptioned));
}

void warn_of_small_pictures(const Census& census, const Family& family, const SampleLayout& layout) {
  constexpr double kBlurring = 2;
  std::vector<const Entry*> small =
      majority(census, [](const Entry& entry) { return enlargement(entry) >= kBlurring; });
  if (small.empty()) {
    if (const auto list = list_worst(census, enlargement, kBlurring))
      log::warn(
          "Some pictures are enlarged to twice their size or more, which teaches blur, {}\nUse larger ones, "
          "or remove them.",
          *list);
    return;
  }
  const auto middle = small.begin() + (std::ssize(small) / 2);
  std::ranges::nth_element(small, middle, {}, [](const Entry* entry) { return enlargement(*entry); });
  const Entry& usual = **middle;
  const auto fitted = [&](Index side) {
    const Index unit = family.size_unit();
    return std::max<Index>(std::lround(static_cast<double>(side) / enlargement(usual)) / unit, 1) * unit;
  };
  const ImageSize frame = layout.frame().size;
  const ImageSize better{fitted(frame.height), fitted(frame.width)};
  if (better == frame) return;
  log::warn(
      "Most pictures are enlarged to twice their size or more, which teaches blur: {}, such as {}, from {} x "
      "{} to {} x {} pixels. Use larger ones, or set {}.",
      tally(std::ssize(small), census), usual.source, usual.original.width, usual.original.height,
      usual.bucket.size.width, usual.bucket.size.height,
      layout.clips() ? std::format("width={} height={}", better.width, better.height)
                     : std::format("resolution={}", better.height));
}

void warn_of_cropping(const Census& census, const Options& options) {
  const auto cropped = majority(census, [](const Entry& entry) { return share_cropped(entry) > 0.4; });
  if (cropped.empty() || options.aspect_buckets) {
    if (const auto list = list_worst(census, share_cropped, 0.7))
      log::warn("Some pictures lose 70% or more to cropping, {}\nCrop them yourself or remove them{}.", *list,
                options.aspect_buckets ? "" : ", or set aspect_buckets=true");
    return;
  }
  const Entry& first = *cropped.front();
  log::warn(
      "Most pictures lose over 40% to cropping: {}, such as {}, whose {} x {} pixels lose {:.0f}%. To train "
      "on them in their own shapes, set aspect_buckets=true.",
      tally(std::ssize(cropped), census), first.source, first.original.width, first.original.height,
      100 * share_cropped(first));
}

void warn_of_thin_buckets(const std::map<Extent, Index>& buckets, Index batch, const Options& options) {
  Index places = 0;
  Index padding = 0;
  std::vector<Extent> thin;
  for (const auto& [bucket, count] : buckets) {
    places += round_up(count, batch);
    padding += round_up(count, batch) - count;
    if (count < batch) thin.push_back(bucket);
  }
  if (buckets.size() < 2 || thin.empty() || 4 * padding <= places) return;
  const auto [size, frames] = thin.front();
  log::warn(
      "{} of the {} buckets cannot fill a batch of {}, such as that of {} x {} pixels{}, which has {}. So "
      "{}% of an epoch's work goes to padding. Add samples, lower per_device_batch_size or "
      "gradient_accumulation_steps, or {}.",
      thin.size(), buckets.size(), batch, size.width, size.height,
      frames > 1 ? std::format(" and {} frames", frames) : "", buckets.at(thin.front()),
      100 * padding / places,
      options.aspect_buckets ? "set aspect_buckets=false" : "name fewer lengths in frame_buckets");
}

// Stored files are cut between hosts at any byte, so their number matters only if they are compressed.
void warn_of_too_few(const Stream& stream, Index records, Index hosts) {
  if (records > 0 && records < hosts) {
    log::warn(
        "There are fewer records than hosts ({} for {}), so some hosts repeat the samples of others. Train "
        "on fewer hosts, or name more data with train_data_dir=.",
        records, hosts);
    return;
  }
  const std::vector<FileInfo>& files = stream.files().files;
  if (stream.is_indexed() || std::ssize(files) >= hosts) return;
  if (!ByteStream(stream.storage(), files.front()).is_compressed()) {
    log::info("There are fewer files than hosts ({} for {}), so each host reads a part of one.", files.size(),
              hosts);
    return;
  }
  log::warn(
      "There are fewer files than hosts ({} for {}), and {} is compressed, so each host that has a share of "
      "it reads and unpacks all of it. Split the data into {} files or more, or unpack it, as with `gunzip` "
      "or `unzstd`.",
      files.size(), hosts, files.front().address, hosts);
}

std::vector<Overlap> find_overlaps(const Census& training, const Census& evaluation) {
  constexpr Index kMostOverlaps = 1000;
  std::unordered_map<Digest, const Entry*> held_out;
  for (const Entry& entry : evaluation.entries) held_out.emplace(entry.content, &entry);
  std::unordered_set<std::string_view> shared;
  std::vector<Overlap> overlaps;
  for (const Entry& entry : training.entries) {
    const auto found = held_out.find(entry.content);
    if (found != held_out.end() && shared.insert(entry.source).second && std::ssize(overlaps) < kMostOverlaps)
      overlaps.emplace_back(entry.source, found->second->source);
  }
  if (overlaps.empty()) return overlaps;
  log::warn(
      "Some training samples are in the evaluation set too, so its loss will hide overfitting: {}, such as "
      "{}, which is {}. Remove them from one of the two, or make both sets with `brume preprocess` and "
      "split_eval=true.",
      tally(std::ssize(shared), training), overlaps.front().trained, overlaps.front().evaluated);
  return overlaps;
}

}  // namespace brume
