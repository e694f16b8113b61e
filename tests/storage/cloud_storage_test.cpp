#include "storage/cloud_storage.h"

#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/loopback_server.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr std::string_view kContents = "0123456789abcdefghij";

// A service whose answers come from `respond`.
struct Cloud {
  explicit Cloud(std::function<std::string(const std::string&)> respond) : server(std::move(respond)) {}

  [[nodiscard]] std::string read(Index offset, Index count) const {
    return service->open({"gs://bucket/a b/c", 20, "17"})->read(offset, count);
  }

  LoopbackServer server;
  std::shared_ptr<const Service> service =
      open_cloud_storage({.endpoint = server.url(),
                          .credentials = std::make_shared<GoogleCredentials>(GoogleCredentials::Source{}),
                          .retry = {.first_pause = {}, .attempts = 4},
                          .upload_chunk = 8});
};

TEST(CloudStorage, ReadsARangeOfOneGenerationFromWhereItBroke) {
  Cloud cloud([](const std::string& request) {
    const std::string whole = partial_response(request, kContents);
    return whole.substr(0, whole.find("\r\n\r\n") + 4 + 2);
  });
  EXPECT_EQ(cloud.read(3, 9), "3456789ab");
  EXPECT_THAT(cloud.server.requests(), AllOf(HasSubstr("/b/bucket/o/a%20b%2Fc?alt=media&generation=17 "),
                                             HasSubstr("bytes=3-11"), HasSubstr("bytes=11-11")));
}

TEST(CloudStorage, TellsFailuresApart) {
  const auto read_with = [](int status, std::string_view headers = {}) {
    std::ignore = Cloud([&](const std::string&) { return response(status, headers, kContents); }).read(0, 4);
  };
  EXPECT_TRUE(refuses([&] { read_with(404); }, {"gs://bucket/a b/c", "replaced"}));
  EXPECT_TRUE(refuses([&] { read_with(200, "X-Goog-Stored-Content-Encoding: gzip\r\n"); }, {"gzip"}));
  EXPECT_THROW(read_with(403), AccessError);
  EXPECT_THAT(
      [&] { read_with(503); },
      ::testing::Throws<Error>(AllOf(::testing::Property(&Error::exit_status, 1),
                                     ::testing::Property(&Error::what, HasSubstr("gs://bucket/a b/c")))));
}

TEST(CloudStorage, ListsNeitherMarkersNorClutterNorExcludedFolders) {
  const Cloud cloud([](const std::string&) {
    std::string items;
    for (const char* name : {".d/", ".d/a/", ".d/a/1", ".d/a/._1", ".d/run/log", ".d/runner"})
      items += std::format(R"({}{{"name": "{}", "size": "5000000000", "generation": "7"}})",
                           items.empty() ? "" : ",", name);
    return response(200, "", std::format(R"({{"items": [{}]}})", items));
  });
  EXPECT_EQ(cloud.service->list(
                {.folder = "gs://bucket/.d", .excluded = {"gs://bucket/.d/run", "gs://bucket/.d/", ""}}),
            (std::vector<FileInfo>{{"gs://bucket/.d/a/1", 5'000'000'000, "7"},
                                   {"gs://bucket/.d/runner", 5'000'000'000, "7"}}));
}

TEST(CloudStorage, AnUploadContinuesFromWhatArrivedAndStartsAgainIfItIsForgotten) {
  std::string stored;
  int chunks = 0;
  Cloud cloud([&](const std::string& request) -> std::string {
    if (request.starts_with("POST")) {
      stored.clear();
      return response(200, std::format("Location: {}/session\r\n", cloud.server.url()));
    }
    if (!request.contains("bytes */20")) {
      EXPECT_THAT(request, HasSubstr(std::format("Content-Range: bytes {}-", stored.size())));
      if (++chunks == 2) return response(410, "");
      stored += request.substr(request.find("\r\n\r\n") + 4, 3);
      if (chunks > 2) return "";
    }
    return response(stored.size() == 20 ? 200 : 308, std::format("Range: bytes=0-{}\r\n", stored.size() - 1));
  });
  cloud.service->write("gs://bucket/file", kContents, /*durable=*/true);
  EXPECT_EQ(stored, kContents);
  EXPECT_EQ(chunks, 9);
}

}  // namespace
}  // namespace brume::testing
