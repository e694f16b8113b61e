#include <gmock/gmock.h>

#include <atomic>

#include "base/error.h"
#include "storage/hub_repository.h"
#include "support/expect.h"
#include "support/files.h"
#include "support/loopback_server.h"

namespace brume::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr auto kCommit = "0123456789abcdef0123456789abcdef01234567";
constexpr std::string_view kContents = "hello world";
constexpr auto kSha256 = "b94d27b9934d3e08a52e52d7da7dabfac484efe37a5380ee9088f7ace2efcde9";

// A Hub that keeps its one large file on another server, as the real one does.
class Hub : public ::testing::Test {
 protected:
  std::string fetch() { return open_hub_repository("owner/model", "", settings_)->read("unet/weights"); }
  [[nodiscard]] Path cached(const std::string& file) const { return cache_ / "models--owner--model" / file; }

  std::atomic<bool> drops_connections_ = false;
  std::atomic<bool> corrupts_ = false;
  std::atomic<bool> gated_ = false;
  LoopbackServer storage_{[this](const std::string& request) {
    const auto range = request.find("Range: bytes=");
    const std::size_t from = range == std::string::npos ? 0 : std::stoul(request.substr(range + 13));
    const std::string_view rest = (corrupts_ ? "HELLO WORLD" : kContents).substr(from);
    const std::string whole =
        from == 0 ? response(200, "", rest)
                  : response(206, std::format("Content-Range: bytes {}-10/11\r\n", from), rest);
    return drops_connections_ ? whole.substr(0, whole.size() - rest.size() + 4) : whole;
  }};
  LoopbackServer hub_{[this](const std::string& request) {
    if (gated_) return response(403, "X-Error-Code: GatedRepo\r\n");
    if (request.starts_with("GET /api/models/owner/model/revision/main "))
      return response(
          200, "", std::format(R"({{"sha": "{}", "siblings": [{{"rfilename": "unet/weights"}}]}})", kCommit));
    if (!request.contains(std::format(" /owner/model/resolve/{}/unet/weights ", kCommit)))
      return response(404, "");
    return response(302, std::format("Location: {}/blob\r\nX-Linked-Etag: \"{}\"\r\nX-Linked-Size: 11\r\n",
                                     storage_.url(), kSha256));
  }};
  TempFolder cache_;
  HubSettings settings_{
      .endpoint = hub_.url(), .cache = cache_.path(), .token = "hf_secret", .retry = {.first_pause = {}}};
};

TEST_F(Hub, FilesLandInTheSharedCacheLayoutAndAreFetchedOnce) {
  EXPECT_EQ(fetch(), kContents);
  EXPECT_EQ(read_file(cached("refs/main")), kCommit);
  EXPECT_EQ(std::filesystem::read_symlink(cached("snapshots") / kCommit / "unet/weights"),
            Path("../../../blobs") / kSha256);
  std::ignore = storage_.requests();
  EXPECT_EQ(fetch(), kContents);
  EXPECT_EQ(storage_.requests(), "");
}

TEST_F(Hub, TheTokenGoesOnlyToTheHub) {
  fetch();
  EXPECT_THAT(hub_.requests(), HasSubstr("Bearer hf_secret"));
  EXPECT_THAT(storage_.requests(), ::testing::AllOf(HasSubstr("GET /blob"), Not(HasSubstr("hf_secret"))));
}

TEST_F(Hub, DownloadsContinueWhereAConnectionOrARunEnded) {
  write_file(cached("blobs") / (std::string(kSha256) + ".incomplete"), "he");
  drops_connections_ = true;
  EXPECT_EQ(fetch(), kContents);
  EXPECT_THAT(storage_.requests(),
              ::testing::AllOf(HasSubstr("bytes=2-"), HasSubstr("bytes=6-"), HasSubstr("bytes=10-")));
}

TEST_F(Hub, ADamagedDownloadIsNotKept) {
  corrupts_ = true;
  EXPECT_THROW(fetch(), Error);
  corrupts_ = false;
  EXPECT_EQ(fetch(), kContents);
}

TEST_F(Hub, OfflineOnlyTheCacheServes) {
  settings_.offline = true;
  EXPECT_TRUE(refuses([&] { fetch(); }, {"HF_HUB_OFFLINE"}));
  settings_.offline = false;
  fetch();
  std::ignore = hub_.requests();
  settings_.offline = true;
  EXPECT_EQ(fetch(), kContents);
  EXPECT_EQ(hub_.requests(), "");
}

TEST_F(Hub, RefusalsSayWhatToDo) {
  EXPECT_TRUE(refuses([&] { std::ignore = open_hub_repository("owner/typo", "", settings_); },
                      {"owner/typo", "spelling"}));
  gated_ = true;
  EXPECT_TRUE(refuses([&] { fetch(); }, {"gated", "terms"}));
}

}  // namespace
}  // namespace brume::testing
