#include "data/folder_dataset.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "base/log.h"
#include "base/progress.h"
#include "data/bad_samples.h"
#include "data/postponed_refusals.h"
#include "data/workers.h"

namespace brume {
namespace {

// A few small files are checked again at once, so that a command that is refused leaves nothing behind.
constexpr Index kWorthKeeping = 1 << 20;  // bytes
constexpr Index kWorkOfAFile = 1 << 14;

using Lengths = std::optional<ClipLengths>;

// The contents of a picture's files.
struct Contents {
  std::string image;
  std::string mask;
  PictureFiles files;

  Contents(const Storage& storage, const LoosePicture& picture, const Lengths& lengths)
      : image(storage.read(picture.image, kLargestRecord)),
        mask(picture.mask ? storage.read(*picture.mask, kLargestRecord) : ""),
        files{picture.image.address, image, mask,
              holds_video(image, picture.image.address, lengths.has_value()),
              lengths.transform(&ClipLengths::fps)} {}
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;
};

// What reading a picture's files showed. It is kept, so that later runs read only those that have changed.
struct Survey {
  static constexpr int kLayout = 2;  // of its members, which are stored as they lie in memory

  Digest version;  // of the files' names, sizes and times
  Digest content;
  ImageSize size;
  Index has_alpha = 0;
  VideoFacts video;          // which has no frames, for an image
  double decoded_until = 0;  // the time of the last of its frames that was tried

  [[nodiscard]] bool is_video() const { return video.frames > 0; }
};

double time_of_last(Index frames, const ClipLengths& lengths) {
  return static_cast<double>(frames - 1) / lengths.fps();
}

Digest version_of(const LoosePicture& picture) {
  const FileInfo& mask = picture.mask.value_or(FileInfo{});
  return digest_of(std::format("{}\n{}\n{}\n{}\n{}", picture.image.address, picture.image.size,
                               picture.image.version, mask.address, mask.version));
}

class Surveys {
 public:
  Surveys(const Cache& cache, const std::string& folder, bool takes_videos)
      : cache_(cache / "folders"),
        key_(digest_of(is_remote(folder) ? folder : std::filesystem::absolute(folder).string())
                 .with(std::format("{} {} {}", Survey::kLayout, sizeof(Survey), takes_videos))) {
    const Arrays stored = cache_.find(key_).value_or(Arrays{});
    if (!stored.contains("surveys")) return;
    const std::span<const std::byte> bytes = stored.at("surveys").bytes();
    std::vector<Survey> surveys(bytes.size() / sizeof(Survey));
    std::ranges::copy(bytes.first(surveys.size() * sizeof(Survey)),
                      std::as_writable_bytes(std::span(surveys)).begin());
    for (const Survey& survey : surveys) known_[survey.version] = survey;
  }

  [[nodiscard]] const Survey* find(const Digest& version) const {
    const auto found = known_.find(version);
    return found == known_.end() ? nullptr : &found->second;
  }

  // It only saves time, so a folder that cannot be written is left for those who need it to report.
  void keep(std::span<const Survey> surveys) const try {
    const auto bytes = std::as_bytes(surveys);
    cache_.store(key_, {{"surveys", Array::copy_of({DType::U8, {std::ssize(bytes)}}, bytes)}});
  } catch (const Error& problem) {
    log::info("The files will be checked again next time. {}", problem.what());
  }

 private:
  Cache cache_;
  Digest key_;
  std::unordered_map<Digest, Survey> known_;
};

class FolderDataset final : public Dataset {
 public:
  FolderDataset(Storage storage, Lengths lengths, bool masked)
      : storage_(std::move(storage)), lengths_(std::move(lengths)), masked_(masked) {}

  void add(LoosePicture picture, const Survey& survey, Index frames) {
    order_.insert(order_.end(), picture.repeats, std::ssize(entries_));
    entries_.emplace_back(std::move(picture), survey.size, survey.content, frames);
  }

  [[nodiscard]] Index size() const override { return std::ssize(order_); }

  [[nodiscard]] Sample sample(Index index) const override {
    const auto& [picture, size, content, frames] = entries_[order_.at(index)];
    return {picture.image.address, picture.caption.value_or(""), size, content, frames};
  }

  [[nodiscard]] Picture picture(Index index, const Framing& framing, Index frames) const override {
    const Entry& entry = entries_[order_.at(index)];
    const Contents contents(storage_, entry.picture, lengths_);
    // The new picture would be cached under the old one's key.
    if (contents.files.digest() != entry.content)
      fail<InputError>("{} or its mask has changed since the run started.", entry.picture.image.address);
    return contents.files.decode(framing, frames, masked_);
  }

 private:
  struct Entry {
    LoosePicture picture;
    ImageSize size;
    Digest content;
    Index frames = 1;
  };

  Storage storage_;
  Lengths lengths_;
  bool masked_;
  std::vector<Entry> entries_;
  std::vector<Index> order_;  // with each as often as it is repeated
};

void add_problem(LoosePicture& picture, const std::function<void()>& work) {
  const std::string problem = problem_of(work);
  if (!problem.empty()) picture.problem += (picture.problem.empty() ? "" : " ") + problem;
}

// 0 for a video that is too short.
Index frames_used(const Survey& survey, const Lengths& lengths) {
  if (!survey.is_video() || !lengths) return 1;
  Index frames = 0;
  std::ignore = problem_of([&] { frames = lengths->of(survey.video, ""); });
  return frames;
}

Survey survey_of(const Storage& storage, const LoosePicture& picture, const Lengths& lengths) {
  constexpr Framing kThumbnail{16, 16};
  const Contents contents(storage, picture, lengths);
  if (picture.mask && contents.mask.empty()) fail<InputError>("{} is empty.", picture.mask->address);
  const PictureFacts facts = contents.files.check();
  Survey survey{version_of(picture), contents.files.digest(), facts.size, facts.has_alpha ? 1 : 0,
                facts.video.value_or(VideoFacts{})};
  if (!survey.is_video() || !lengths) return survey;
  const Index frames = std::max<Index>(frames_used(survey, lengths), 1);
  std::ignore = contents.files.decode(kThumbnail, frames, /*masked=*/false);
  survey.decoded_until = time_of_last(frames, *lengths);
  return survey;
}

// Leaves each picture with its caption or its problem.
std::vector<Survey> survey_all(const Storage& storage, std::vector<LoosePicture>& pictures,
                               const Surveys& earlier, const Lengths& lengths, const Options& options) {
  std::vector<Survey> surveys(pictures.size());
  std::vector<Index> unseen;
  Index seen = 0;
  for (const auto [i, picture] : std::views::enumerate(pictures)) {
    if (!picture.problem.empty()) continue;
    const Survey* known = earlier.find(version_of(picture));
    const bool is_enough = known != nullptr && (!lengths || time_of_last(frames_used(*known, lengths),
                                                                         *lengths) <= known->decoded_until);
    if (is_enough) {
      surveys[i] = *known;
      ++seen;
    } else {
      unseen.push_back(i);
    }
  }
  in_parallel(std::ssize(pictures), options.transform_images_num_proc, [&](Index i) {
    LoosePicture& picture = pictures[i];
    if (picture.problem.empty())
      add_problem(picture, [&] { picture.caption = picture.read_caption(storage, options); });
  });
  if (unseen.empty()) return surveys;

  std::string label = lengths ? "Checking videos and images" : "Checking images";
  if (seen > 0) label += std::format(", apart from {} that passed before", seen);
  Progress progress(std::move(label), std::ssize(unseen));
  const auto check = [&](Index number) {
    LoosePicture& picture = pictures[unseen[number]];
    add_problem(picture, [&] { surveys[unseen[number]] = survey_of(storage, picture, lengths); });
  };
  in_parallel(std::ssize(unseen), options.transform_images_num_proc, check,
              [&](Index done) { progress.update(done); });
  Index work = 0;
  for (const Index i : unseen) {
    const FileInfo& image = pictures[i].image;
    if (surveys[i].size.width > 0)
      work += is_remote(image.address) ? kWorthKeeping : image.size + kWorkOfAFile;
  }
  if (work >= kWorthKeeping) earlier.keep(surveys);
  return surveys;
}

// The refusal can be postponed only if some of the pictures are good.
void refuse_bad_pictures(const std::vector<std::string>& problems, std::size_t pictures,
                         const std::string& root) {
  std::string list;
  for (const std::string& problem : problems) list += "\n  " + problem;
  const std::string refusal =
      std::format("Some samples cannot be used:{}\nThat is {} of the {} in {}. Repair or remove them", list,
                  problems.size(), pictures, root);
  if (problems.size() == pictures) fail<InputError>("{}.", refusal);
  PostponedRefusals::refuse(refusal + ", or set skip_bad_samples=true.");
}

}  // namespace

CheckedFolder open_folder_dataset(const Storage& storage, const DatasetFiles& folder, const Cache& cache,
                                  const Options& options, const Lengths& lengths,
                                  const std::optional<std::string>& fixed_caption) {
  std::vector<LoosePicture> pictures =
      find_loose_pictures(storage, folder, options, lengths.has_value(), fixed_caption);
  const std::vector<Survey> surveys =
      survey_all(storage, pictures, Surveys(cache, folder.root, lengths.has_value()), lengths, options);

  const auto dataset = std::make_shared<FolderDataset>(storage, lengths, options.masked_loss);
  std::optional<ClipReport> report(lengths);
  std::vector<std::string> problems;
  Index lost = 0;
  std::vector<std::string> blank;
  std::vector<std::string> unmasked;
  for (const auto& [picture, survey] : std::views::zip(pictures, surveys)) {
    Index frames = 1;
    if (survey.is_video() && lengths)
      add_problem(picture, [&] { frames = lengths->of(survey.video, picture.image.address); });
    if (!picture.problem.empty()) {
      problems.push_back(picture.row.empty() ? picture.problem : picture.row + ": " + picture.problem);
      lost += picture.repeats;
      continue;
    }
    if (picture.caption == "" && !options.default_caption) blank.push_back(picture.image.address);
    if (options.masked_loss && !picture.mask && survey.has_alpha == 0)
      unmasked.push_back(picture.image.address);
    if (survey.is_video() && report) report->add(picture.image.address, survey.video, frames);
    dataset->add(std::move(picture), survey, frames);
  }

  const bool is_refused = !problems.empty() && (!options.skip_bad_samples || dataset->size() == 0);
  if (is_refused) refuse_bad_pictures(problems, pictures.size(), folder.root);
  if (unmasked.size() + problems.size() == pictures.size()) {
    fail<InputError>(
        "masked_loss is on, but no image in {} has an alpha channel or a mask. Put cat.mask.png beside "
        "cat.jpg, or set mask_dir.",
        folder.root);
  }
  if (!unmasked.empty())
    log::warn("Some images have no mask, and count in full: {} in all, starting with {}.", unmasked.size(),
              unmasked[0]);
  if (!blank.empty())
    log::warn("Some captions are empty: {} in all, starting with that of {}.", blank.size(), blank[0]);
  if (is_refused) problems.clear();
  return {dataset, problems, report ? report->summary() : std::vector<std::string>(), is_refused ? lost : 0};
}

}  // namespace brume
