#include "storage/hub_storage.h"

#include <gmock/gmock.h>

#include <atomic>

#include "support/expect.h"
#include "support/loopback_server.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr auto kCommit = "0123456789abcdef0123456789abcdef01234567";

// The second page of its listing, and its large files, are on another server.
struct HubStorage : ::testing::Test {
  std::atomic<int> signature = 1;
  LoopbackServer other{[this](const std::string& request) {
    if (request.starts_with("GET /page"))
      return response(
          200, "", R"([{"type": "file", "path": "data/b", "size": 10, "oid": "1", "lfs": {"oid": "22"}}])");
    const bool valid = request.contains(std::format("signature={} ", signature.load()));
    return valid ? partial_response(request, "0123456789") : response(403, "");
  }};
  LoopbackServer hub{[this](const std::string& request) {
    if (request.contains("/api/datasets/o/n/revision/refs%2Fconvert%2Fparquet?"))
      return response(200, "", std::format(R"({{"sha": "{}"}})", kCommit));
    if (request.contains(std::format("/api/datasets/o/n/tree/{}/data?recursive=true", kCommit))) {
      return response(
          200, std::format("Link: <{}/page>; rel=\"next\"\r\n", other.url()),
          R"([{"type": "directory", "path": "data/d"}, {"type": "file", "path": "data/a", "size": 3, "oid": "11"}])");
    }
    if (request.contains(std::format(" /datasets/o/n/resolve/{}/data/b ", kCommit)))
      return response(302, std::format("Location: {}/blob?signature={}\r\n", other.url(), signature.load()));
    return response(404, "X-Error-Code: EntryNotFound\r\n");
  }};
  std::shared_ptr<const Service> service =
      open_hub_storage({.endpoint = hub.url(), .token = "hf_secret", .retry = {.first_pause = {}}});
  std::string root = "hf://datasets/o/n@refs/convert/parquet/";
};

TEST_F(HubStorage, ListsEveryPageAndKeepsTheTokenAtTheHub) {
  EXPECT_EQ(service->list({.folder = root + "data/"}),
            (std::vector<FileInfo>{{root + "data/a", 3, "11"}, {root + "data/b", 10, "22"}}));
  EXPECT_THAT(hub.requests(), HasSubstr("Bearer hf_secret"));
  EXPECT_THAT(other.requests(), Not(HasSubstr("hf_secret")));
  EXPECT_TRUE(service->list({.folder = root + "absent"}).empty());
  EXPECT_FALSE(service->find(root + "absent"));
  EXPECT_THAT(hub.requests(), Not(HasSubstr("/revision/")));
}

TEST_F(HubStorage, AsksTheHubAgainOnlyWhenASignatureExpires) {
  const auto file = service->open({root + "data/b", 10, "22"});
  EXPECT_EQ(file->read(1, 2), "12");
  std::ignore = hub.requests();
  EXPECT_EQ(file->read(5, 5), "56789");
  EXPECT_EQ(hub.requests(), "");
  ++signature;
  EXPECT_EQ(file->read(0, 1), "0");
  EXPECT_THAT(other.requests(), AllOf(HasSubstr("signature=2"), Not(HasSubstr("hf_secret"))));
}

TEST(HubAddress, HasARepositoryARevisionAndAPath) {
  using Parts = std::vector<std::string>;
  const auto parts = [](const std::string& text) {
    const HubAddress address(text);
    return Parts{address.repository, address.revision, address.path, address.root};
  };
  EXPECT_EQ(parts("hf://datasets/o/n"), (Parts{"datasets/o/n", "", "", "hf://datasets/o/n/"}));
  EXPECT_EQ(parts("hf://datasets/o/n/a@2x.png"),
            (Parts{"datasets/o/n", "", "a@2x.png", "hf://datasets/o/n/"}));
  EXPECT_EQ(parts("hf://o/n@a%2Fb/c/d"), (Parts{"o/n", "a/b", "c/d", "hf://o/n@a%2Fb/"}));
  for (const char* text : {"hf://", "hf://datasets/", "hf://datasets/../x/y", "hf://o/n@../x"})
    EXPECT_TRUE(refuses([&] { parts(text); }, {"names no repository"})) << text;
}

}  // namespace
}  // namespace brume::testing
