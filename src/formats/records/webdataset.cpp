#include "formats/records/webdataset.h"

#include <algorithm>

#include "base/ascii.h"
#include "formats/records/sequential_reader.h"
#include "formats/records/tar.h"
#include "formats/records/webdataset_sample.h"

namespace brume {
namespace {

constexpr std::size_t kMostMembers = 1024;

struct Name {
  std::string key;
  std::string suffix;
};

// "./cats/7.Mask.png" is {"cats/7", "mask.png"}. Nothing for what belongs to no sample.
std::optional<Name> split_name(std::string_view name) {
  while (name.starts_with("./")) name.remove_prefix(2);
  const std::string_view top = name.substr(0, name.find('/'));
  if (top == "__MACOSX" || (top.starts_with("__") && top.ends_with("__"))) return std::nullopt;
  const std::size_t base = name.rfind('/') + 1;
  const std::size_t dot = name.find('.', base);
  if (dot == base || dot == std::string_view::npos || name.substr(base) == "Thumbs.db") return std::nullopt;
  return Name{std::string(name.substr(0, dot)), lower_case(name.substr(dot + 1))};
}

struct Sample {
  std::string key;
  webdataset::Members members;
  Index size = 0;
  std::string problem;
  Index last_start = 0;             // of its last member
  std::optional<Index> next_start;  // of the next sample
};

// A reader that starts in mid-file cannot tell whether the first member that it finds begins a sample. So the
// sample that holds the first member to start at or after a boundary goes to the part before that boundary.
class WebDatasetReader final : public SequentialReader {
 public:
  WebDatasetReader(const Storage& storage, const FilePart& part, Columns columns)
      : SequentialReader(storage.open(part.file), part.begin, part.end), columns_(std::move(columns)) {}

 private:
  Index find_first(Index begin, Index end) override {
    // Starting earlier keeps a header that follows its long name from passing for a member's start.
    Index from = round_up(std::max<Index>(0, begin - tar::kLargestHeader), tar::kBlockSize);
    while (const auto member = tar::find_member(stream(), from, end).member) {
      if (member->start >= begin && split_name(member->name))
        return next_offset(gather(member->start, /*load=*/false), end);
      from = member->end();
    }
    return kEnd;
  }

  Step read_at(Index offset, Index end) override {
    Sample sample = gather(offset, /*load=*/true);
    if (sample.key.empty() && sample.problem.empty()) return {};
    Record record = sample.problem.empty() ? webdataset::record_of(std::move(sample.members), columns_)
                                           : Record{.problem = sample.problem};
    record.where = std::format("{}, byte {}", address(), offset);
    if (!sample.key.empty()) record.where += std::format(", sample {:?}", sample.key);
    return {std::move(record), next_offset(sample, end)};
  }

  static Index next_offset(const Sample& sample, Index end) {
    return sample.last_start < end ? sample.next_start.value_or(kEnd) : kEnd;
  }

  // Damage may have taken members from the samples on both sides of it, so they become one with a problem.
  Sample gather(Index from, bool load) {
    Sample sample;
    bool after_damage = false;
    while (true) {
      const auto [member, passed_damage] = tar::find_member(stream(), from, kEnd);
      if (passed_damage) {
        after_damage = true;
        sample.problem =
            member ? std::format("The archive is damaged between bytes {} and {}.", from, member->start)
                   : "The file is cut short or damaged here, or is no tar archive.";
      }
      if (!member) return sample;
      from = member->end();
      const auto name = split_name(member->name);
      if (!name) continue;
      if (!sample.key.empty() && name->key != sample.key && !after_damage) {
        sample.next_start = member->start;
        return sample;
      }
      after_damage = false;
      sample.key = name->key;
      sample.last_start = member->start;
      if (load && sample.problem.empty()) add(*member, name->suffix, sample);
    }
  }

  void add(const tar::Member& member, const std::string& suffix, Sample& sample) {
    const auto limit = webdataset::size_limit(suffix, columns_);
    if (!limit) {  // an unread video still explains why there is no image
      if (webdataset::is_video_member(suffix, columns_) && sample.members.size() < kMostMembers)
        sample.members.emplace(suffix, "");
      return;
    }
    sample.size += member.size;
    if (member.size > *limit) {
      sample.problem =
          std::format("Its .{} file has {} bytes, and the limit is {}.", suffix, member.size, *limit);
    } else if (sample.size > kLargestRecord || sample.members.size() == kMostMembers) {
      sample.problem =
          std::format("It is over the limit of {} bytes or {} files.", kLargestRecord, kMostMembers);
    } else if (sample.members.contains(suffix)) {
      sample.problem = std::format("It has two .{} files.", suffix);
    } else {
      stream().seek(member.data);
      sample.members.emplace(suffix, stream().read(member.size));
    }
  }

  Columns columns_;
};

}  // namespace

std::unique_ptr<RecordReader> open_webdataset(const Storage& storage, const FilePart& part,
                                              const Columns& columns) {
  return std::make_unique<WebDatasetReader>(storage, part, columns);
}

}  // namespace brume
