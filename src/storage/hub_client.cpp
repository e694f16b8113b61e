#include "storage/hub_client.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "base/json.h"
#include "base/log.h"
#include "storage/file_source.h"

namespace brume {
namespace {

constexpr int kAttempts = 5;
constexpr std::chrono::milliseconds kLongestPause = std::chrono::minutes(5);
constexpr Index kLargestListing = 64 << 20;

Commit parse_commit(const std::string& text, const std::string& where) {
  const Json answer = parse_json(text, where);
  Commit commit;
  try {
    answer.at("sha").get_to(commit.hash);
    for (const Json& sibling : answer.at("siblings"))
      commit.files.insert(sibling.at("rfilename").get<std::string>());
  } catch (const Json::exception&) {
    fail("{} does not list a repository's files. Check HF_ENDPOINT.", where);
  }
  if (!is_hexadecimal(commit.hash, 40)) fail("{} has the malformed commit hash {:.80?}.", where, commit.hash);
  for (const std::string& file : commit.files) {
    if (!stays_inside(file))
      fail("{} names a file outside the repository, {:.200?}, so it was not used.", where, file);
  }
  return commit;
}

// Large files are kept on other hosts, and the Hub describes them in the x-linked headers of its redirect.
std::string describing(const http::Response& response, const std::string& linked, const std::string& plain) {
  return response.header(response.headers.contains(linked) ? linked : plain);
}

Blob parse_blob(const http::Response& response, const std::string& subject) {
  Blob blob{.etag = describing(response, "x-linked-etag", "etag"), .size = -1};
  if (blob.etag.starts_with("W/")) blob.etag.erase(0, 2);
  std::erase(blob.etag, '"');
  const std::string size = describing(response, "x-linked-size", "content-length");
  std::from_chars(size.data(), size.data() + size.size(), blob.size);
  if (blob.size < 0 || !stays_inside(blob.etag) || blob.etag.contains('/')) {
    fail("The Hub gave no usable ETag and size for {}. Check HF_ENDPOINT and any proxy.", subject);
  }
  return blob;
}

}  // namespace

HubClient::HubClient(std::string repository, HubSettings settings)
    : repository_(std::move(repository)), settings_(std::move(settings)) {}

Commit HubClient::resolve(const std::string& revision, bool retry) const {
  const http::Request request{.url = std::format("{}/api/models/{}/revision/{}", settings_.endpoint,
                                                 repository_, http::escape(revision)),
                              .token = settings_.token,
                              .patience = settings_.metadata_patience};
  const std::string where =
      std::format("The answer from {} about {}", http::host_of(request.url), repository_);
  std::string text;
  persist(retry ? kAttempts : 1, [&] {
    text.clear();
    const http::Response response = http::get(request, 0, [&](Index position, std::string_view bytes) {
      if (position > kLargestListing) fail("{} is longer than {} bytes.", where, kLargestListing);
      text += bytes;
    });
    if (response.header("x-error-code") == "RevisionNotFound") {
      fail<InputError>("{} has no branch, tag or commit named \"{}\". Correct `revision`, or leave it out.",
                       repository_, revision);
    }
    if (!response.ok()) refused(response, repository_);
  });
  return parse_commit(text, where);
}

Blob HubClient::blob_of(const std::string& commit, const std::string& file) const {
  const std::string subject = std::format("{}/{}", repository_, file);
  http::Request request{.url = url_of(commit, file),
                        .token = settings_.token,
                        .patience = settings_.metadata_patience,
                        .follow_redirects = false};
  http::Response response;
  const auto ask = [&] { response = http::head(request); };
  persist(kAttempts, ask);
  if (response.is_redirect() && !response.headers.contains("x-linked-size")) {
    request.follow_redirects = true;
    persist(kAttempts, ask);
  }
  if (!response.ok() && !response.is_redirect()) refused(response, subject);
  return parse_blob(response, subject);
}

void HubClient::download(const std::string& commit, const std::string& file, const Blob& blob, Index from,
                         const http::Sink& sink) const {
  const std::string subject = std::format("{}/{}", repository_, file);
  const http::Request request{
      .url = url_of(commit, file), .token = settings_.token, .patience = settings_.download_patience};
  Index have = from;
  const http::Sink counting = [&](Index position, std::string_view bytes) {
    const Index end = position + std::ssize(bytes);
    if (end > blob.size)
      fail("The Hub sent more of {} than the {} bytes that it announced.", subject, blob.size);
    sink(position, bytes);
    have = std::max(have, end);
  };
  const auto get_the_rest = [&] {
    if (have == blob.size) return;
    if (const http::Response response = http::get(request, have, counting); !response.ok())
      refused(response, subject);
    if (have < blob.size)
      throw http::Unavailable(std::format("it stopped after {} of {} bytes", have, blob.size));
  };
  persist(kAttempts, get_the_rest, have);
}

std::string HubClient::url_of(const std::string& commit, const std::string& file) const {
  std::string url = std::format("{}/{}/resolve/{}", settings_.endpoint, repository_, commit);
  for (const Path& part : Path(file)) url += '/' + http::escape(part.native());
  return url;
}

void HubClient::refused(const http::Response& response, const std::string& subject) const {
  const std::string code = response.header("x-error-code");
  const std::string message = response.header("x-error-message");
  const std::string answer =
      std::format("HTTP {}", response.status) + (message.empty() ? "" : std::format(", {:.300?}", message));
  const std::string_view sign_in = settings_.token.empty()
                                       ? "set HF_TOKEN to an access token, or run `hf auth login`"
                                       : "check that your token is valid and may read it";
  if (code == "GatedRepo") {
    fail<InputError>("{} is gated ({}). Accept its terms on its Hugging Face page, then {}.", repository_,
                     answer, sign_in);
  }
  // To strangers, the Hub answers 401 for absent repositories and private ones alike.
  if (subject == repository_ && (response.status == 401 || response.status == 404)) {
    fail<InputError>(
        "{} is not a folder here, and the Hugging Face Hub shows no such repository ({}). Check the "
        "spelling. If it is private, {}.",
        repository_, answer, sign_in);
  }
  if (response.status == 401 || response.status == 403) {
    fail<InputError>("The Hugging Face Hub denies access to {} ({}). Check the name, and {}.", subject,
                     answer, sign_in);
  }
  if (response.status == 404) {
    fail<InputError>("The Hugging Face Hub lists {} but does not serve it ({}). Check HF_ENDPOINT.", subject,
                     answer);
  }
  fail("The Hugging Face Hub refused a request for {} ({}).", subject, answer);
}

// Gives up after `attempts` failures in a row during which `achieved` has not grown.
void HubClient::persist(int attempts, const std::function<void()>& action, const Index& achieved) const {
  for (int failures = 0;;) {
    const Index before = achieved;
    try {
      action();
      return;
    } catch (const http::Unavailable& problem) {
      failures = achieved > before ? 1 : failures + 1;
      if (failures >= attempts) throw;
      const auto pause = std::clamp<std::chrono::milliseconds>(
          problem.retry_after, settings_.first_pause * (1 << (failures - 1)), kLongestPause);
      log::warn("{}: {}. Trying again in {} s.", repository_, problem.what(), pause.count() / 1000);
      std::this_thread::sleep_for(pause);
    }
  }
}

}  // namespace brume
