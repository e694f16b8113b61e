#include "storage/retry.h"

#include <gmock/gmock.h>

#include "support/loopback_server.h"

namespace brume::testing {
namespace {

using namespace std::chrono_literals;

TEST(Retry, GivesUpOnlyAfterFailuresInARow) {
  Index calls = 0;
  Index achieved = 0;
  const auto action = [&] {
    if (++calls <= 5) ++achieved;
    throw http::Unavailable("busy");
  };
  EXPECT_THROW((http::Retry{0ms, 3}.run("subject", action, achieved)), http::Unavailable);
  EXPECT_EQ(calls, 7);
}

TEST(Http, ReportsThePauseThatAServerAsksFor) {
  for (const char* header : {"Retry-After: 55\r\n", "RateLimit: \"api\";r=0;t=55\r\n"}) {
    const LoopbackServer server([&](const std::string&) { return response(429, header); });
    EXPECT_THAT([&] { std::ignore = http::send({server.url()}); },
                ::testing::Throws<http::Unavailable>(::testing::Field(&http::Unavailable::retry_after, 55s)));
  }
}

TEST(Http, GivesOnlyTheRangeWhenAServerIgnoresIt) {
  const LoopbackServer server([](const std::string&) { return response(200, "", "0123456789"); });
  std::string buffer = "......";
  EXPECT_TRUE(http::get({server.url()}, 3, 7, http::filling(buffer, 2)).ok());
  EXPECT_EQ(buffer, ".3456.");
}

TEST(Http, AnOriginIsSchemeHostAndPort) {
  EXPECT_TRUE(http::same_origin("https://a.example/x", "https://a.example:443"));
  for (const char* other :
       {"http://a.example", "https://a.example:8443", "https://a.example@b.example", "a.example"})
    EXPECT_FALSE(http::same_origin(other, "https://a.example")) << other;
}

}  // namespace
}  // namespace brume::testing
