#include "storage/hub_repository.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "storage/hub_cache.h"
#include "storage/hub_client.h"
#include "storage/model_folder.h"
#include "storage/partial_file.h"
#include "storage/postponement.h"

namespace brume {
namespace {

constexpr int kAttemptsAtTheName = 5;  // few, since it may be a mistyped folder's

class HubRepository final : public FileSource {
 public:
  HubRepository(const std::string& name, const std::string& revision, const HubSettings& settings)
      : name_(name),
        revision_(revision.empty() ? "main" : revision),
        show_progress_(settings.show_progress),
        client_(name, settings),
        cache_(settings.cache, name) {
    if (!stays_inside(revision_))
      fail<InputError>("`revision` is {:?}, which is no branch, tag or commit.", revision_);
    const std::optional<std::string> cached = cache_.recall(revision_);
    if (!settings.offline) {
      ask_the_hub(cached);
    } else if (cached) {
      use_only_the_cache(*cached, "Unset HF_HUB_OFFLINE to download it.");
    } else {
      fail<InputError>(
          "{} is not a folder here, and its revision {} is not in the Hugging Face cache, {}. Unset "
          "HF_HUB_OFFLINE to download it.",
          name_, revision_, settings.cache.string());
    }
  }

  bool contains(const std::string& file) const override { return commit_.files.contains(file); }
  std::vector<std::string> list() const override { return {std::from_range, commit_.files}; }
  std::string advice() const override { return advice_; }

  Path fetch(const std::string& file) const override {
    Path path = cache_.snapshot(commit_.hash) / file;
    if (online_ && !is_file(path)) download(file);
    // A plan does not move the revision on to a commit whose weights are not here.
    if (!downloads_wait() || is_weight_file_name(file) || !cache_.recall(revision_))
      cache_.remember(revision_, commit_.hash);
    return path;
  }

 private:
  void ask_the_hub(const std::optional<std::string>& cached) {
    try {
      commit_ = client_.resolve(revision_, cached ? 1 : kAttemptsAtTheName);
      online_ = true;
      advice_ = std::format("Check that revision {} of the repository is a diffusers model.", revision_);
      return;
    } catch (const http::Unavailable& problem) {
      if (!cached) {
        fail("{} is not a folder here or in the Hugging Face cache, and {}. Check the name and the network.",
             name_, problem.what());
      }
      log::warn("Using the cached copy of {}, because {}.", name_, problem.what());
    } catch (const Error& problem) {  // repositories get withdrawn, and tokens expire
      if (!cached) throw;
      log::warn("Using the cached copy of {}. {}", name_, problem.what());
    }
    use_only_the_cache(*cached, "Run again when the Hub can be reached.");
  }

  void use_only_the_cache(const std::string& commit, std::string_view remedy) {
    commit_ = {.hash = commit, .files = {std::from_range, files_below(cache_.snapshot(commit))}};
    advice_ = std::format("Only the Hugging Face cache was searched. {}", remedy);
  }

  void download(const std::string& file) const try {
    const std::optional<Blob> blob = client_.find(commit_.hash, file);
    if (!blob)
      fail<InputError>("The Hugging Face Hub lists {}/{} but does not serve it. Check HF_ENDPOINT.", name_,
                       file);
    std::string location;
    if (download_waits(file, blob->size)) {
      postpone({std::format("{}/{}", name_, file), cache_.bytes_missing(*blob), cache_.place_of(*blob)},
               blob->size, [&](Index offset, std::span<char> into) {
                 client_.download(commit_.hash, file, offset, offset + std::ssize(into),
                                  http::filling(into, offset), location);
               });
    }
    cache_.add(commit_.hash, file, *blob, [&](Index from, const http::Sink& store) {
      const Index megabytes = blob->size / kMegabyte;
      Progress progress(std::format("Downloading {} (MB)", file), megabytes, from / kMegabyte);
      const auto store_and_show = [&](Index position, std::string_view bytes) {
        store(position, bytes);
        if (show_progress_ && megabytes > 0) progress.update((position + std::ssize(bytes)) / kMegabyte);
      };
      client_.download(commit_.hash, file, from, blob->size, store_and_show, location);
    });
  } catch (const http::Unavailable& problem) {
    fail("Cannot download {}/{}: {}. Run the command again to continue where it stopped.", name_, file,
         problem.what());
  }

  std::string name_;
  std::string revision_;
  bool show_progress_;
  HubClient client_;
  HubCache cache_;
  Commit commit_;
  bool online_ = false;
  std::string advice_;
};

}  // namespace

bool is_repository_name(std::string_view name) {
  const auto is_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  const auto is_allowed = [&](char letter) { return is_word(letter) || letter == '-' || letter == '.'; };
  const auto is_part = [&](const auto& part) {
    return !part.empty() && part.size() <= 96 && is_word(part.front()) && is_word(part.back()) &&
           std::ranges::all_of(part, is_allowed);
  };
  return !name.empty() && std::ranges::count(name, '/') <= 1 && !name.contains("--") &&
         !name.contains("..") && std::ranges::all_of(std::views::split(name, '/'), is_part);
}

std::shared_ptr<const FileSource> open_hub_repository(const std::string& name, const std::string& revision,
                                                      const HubSettings& settings) {
  return std::make_shared<HubRepository>(name, revision, settings);
}

}  // namespace brume
