#include "storage/google_credentials.h"

#include <openssl/evp.h>
#include <openssl/pem.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "storage/base64.h"
#include "storage/storage.h"
#include "storage/variables.h"

namespace brume {
namespace {

using Clock = std::chrono::system_clock;
using Pass = GoogleCredentials::Pass;

constexpr auto kScope = "https://www.googleapis.com/auth/cloud-platform";
constexpr auto kTokenService = "https://oauth2.googleapis.com/token";
constexpr Index kLifetime = 3600;  // seconds
constexpr auto kAnonymous = "an anonymous user";

// Without the parser's own message, which would quote secrets.
Json parse_quietly(const std::string& text) try { return parse_json(text, ""); } catch (const InputError&) {
  return {};
}

std::string text_in(const Json& object, const char* key, const std::string& otherwise = {}) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : otherwise;
}

std::string base64_url(const std::string& bytes) {
  std::string text = base64_of(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

// By RSA with SHA-256. It is empty if `pem` is no private key.
std::string signature_of(const std::string& message, const std::string& pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(BIO_new_mem_buf(pem.c_str(), -1), BIO_free);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(source.get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!key || EVP_DigestSignInit(state.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1) return {};
  std::string signature(EVP_PKEY_get_size(key.get()), '\0');
  std::size_t length = signature.size();
  const int done = EVP_DigestSign(state.get(), reinterpret_cast<unsigned char*>(signature.data()), &length,
                                  reinterpret_cast<const unsigned char*>(message.data()), message.size());
  return signature.substr(0, done == 1 ? length : 0);
}

Pass pass_in(const http::Response& response, const std::string& holder) {
  const Json answer = parse_quietly(response.body);
  const std::string token = text_in(answer, "access_token", text_in(answer, "accessToken"));
  if (!response.ok() || token.empty()) {
    const std::string why = text_in(answer, "error_description", text_in(answer, "error"));
    fail<AccessError>(
        "{} gives no access token for {} (HTTP {}{}). Run `gcloud auth application-default login`, or set "
        "GOOGLE_APPLICATION_CREDENTIALS to a valid key.",
        http::host_of(response.url), holder, response.status,
        why.empty() ? "" : std::format(", {:.200?}", why));
  }
  const Json stated = answer.value("expires_in", Json());
  const std::chrono::seconds lifetime(stated.is_number() ? std::clamp<Index>(stated, 0, kLifetime)
                                                         : kLifetime);
  return {.token = token, .holder = holder, .renewal = Clock::now() + lifetime * 9 / 10};
}

// Trades what a credentials file holds for a token.
class KeyFile {
 public:
  KeyFile(const Path& file, const http::Retry& retry) : name_(file), retry_(retry) {}

  [[nodiscard]] Pass pass() const {
    if (!is_file(name_)) unusable("it does not exist");
    const Json key = parse_quietly(read_file(name_, 1 << 20));
    Pass pass = pass_for(key);
    pass.quota_project = text_in(key, "quota_project_id");
    if (pass.quota_project.find_first_of("\r\n") != std::string::npos)
      unusable("its quota_project_id is no name");
    return pass;
  }

 private:
  [[nodiscard]] Pass pass_for(const Json& key) const {
    const std::string type = required(key, "type");
    if (type == "service_account") return of_service_account(key);
    if (type == "authorized_user") return of_user(key);
    if (type == "impersonated_service_account") return impersonate(key);
    unusable(std::format("its type is {:.60?}, and not that of a user or a service account", type));
  }

  [[nodiscard]] Pass of_service_account(const Json& key) const {
    const std::string service = text_in(key, "token_uri", kTokenService);
    const std::string account = required(key, "client_email");
    const Index now = Clock::to_time_t(Clock::now());
    const Json header{{"alg", "RS256"}, {"typ", "JWT"}, {"kid", text_in(key, "private_key_id")}};
    const Json claims{
        {"iss", account}, {"scope", kScope}, {"aud", kTokenService}, {"iat", now}, {"exp", now + kLifetime}};
    const std::string message = base64_url(header.dump()) + '.' + base64_url(claims.dump());
    const std::string signature = signature_of(message, required(key, "private_key"));
    if (signature.empty()) unusable("its private_key is damaged");
    const std::string form = std::format("grant_type={}&assertion={}.{}",
                                         http::escape("urn:ietf:params:oauth:grant-type:jwt-bearer"), message,
                                         base64_url(signature));
    return ask({.url = service, .body = form}, account);
  }

  [[nodiscard]] Pass of_user(const Json& key) const {
    std::string form = "grant_type=refresh_token";
    for (const char* field : {"client_id", "client_secret", "refresh_token"})
      form += std::format("&{}={}", field, http::escape(required(key, field)));
    const std::string account = text_in(key, "account");
    return ask({.url = text_in(key, "token_uri", kTokenService), .body = form},
               account.empty() ? "the user" : account);
  }

  // The URL ends in /ACCOUNT:generateAccessToken.
  [[nodiscard]] Pass impersonate(const Json& key) const {
    const std::string url = required(key, "service_account_impersonation_url");
    const std::string last = url.substr(url.rfind('/') + 1);
    const std::string body =
        Json{{"scope", {kScope}}, {"delegates", key.value("delegates", Json::array())}}.dump();
    return ask({.url = url,
                .token = pass_for(key.value("source_credentials", Json())).token,
                .headers = {"Content-Type: application/json"},
                .body = body},
               last.substr(0, last.find(':')));
  }

  [[nodiscard]] Pass ask(http::Request request, const std::string& account) const {
    if (http::host_of(request.url).empty()) unusable("it names a token service that is not a web address");
    request.method = "POST";
    request.follow_redirects = false;  // the body is a secret too
    const std::string holder = std::format("{} (from {})", account, name_);
    http::Response response;
    retry_.run("Signing in to Google Cloud", [&] { response = http::send(request); });
    return pass_in(response, holder);
  }

  [[nodiscard]] std::string required(const Json& key, const char* field) const {
    std::string text = text_in(key, field);
    if (text.empty()) unusable(std::format("it is not JSON with a \"{}\"", field));
    return text;
  }

  [[noreturn]] void unusable(const std::string& why) const {
    fail<AccessError>(
        "Cannot use the Google credentials in {}: {}. Set GOOGLE_APPLICATION_CREDENTIALS to a service "
        "account's key, or unset it and run `gcloud auth application-default login`.",
        name_, why);
  }

  std::string name_;
  http::Retry retry_;
};

Pass ask_metadata_server(const GoogleCredentials::Source& source) {
  const auto ask = [&](std::string_view what) {
    const http::Request request{
        .url = std::format("{}/computeMetadata/v1/instance/service-accounts/default/{}",
                           source.metadata_server, what),
        .patience = std::chrono::seconds(source.server_expected ? 10 : 2),
        .follow_redirects = false,
        .use_proxy = false,
        .headers = {"Metadata-Flavor: Google"}};
    http::Retry retry = source.retry;
    if (!source.server_expected) retry.attempts = 1;
    http::Response response;
    retry.run("Signing in to Google Cloud", [&] { response = http::send(request); });
    return response;
  };
  try {
    const http::Response account = ask("email");
    if (!account.ok() || account.header("metadata-flavor") != "Google") return {.holder = kAnonymous};
    return pass_in(ask("token"), std::format("{:.200} (this machine's service account)", account.body));
  } catch (const http::Unavailable&) {
    if (source.server_expected) throw;
    return {.holder = kAnonymous};
  }
}

}  // namespace

GoogleCredentials::Source GoogleCredentials::Source::from_environment() {
  const std::string host = first_variable({"GCE_METADATA_HOST", "GCE_METADATA_ROOT"});
  std::string maker;
  std::ifstream("/sys/class/dmi/id/product_name") >> maker;
  Source source{.metadata_server = "http://" + (host.empty() ? "metadata.google.internal" : host),
                .server_expected = !host.empty() || maker == "Google",
                .retry = http::Retry::from_environment()};
  const Path of_gcloud = expand_tilde(first_variable({"CLOUDSDK_CONFIG"}, "~/.config/gcloud")) /
                         "application_default_credentials.json";
  if (const std::string named = first_variable({"GOOGLE_APPLICATION_CREDENTIALS"}); !named.empty()) {
    source.file = expand_tilde(named);
  } else if (is_file(of_gcloud)) {
    source.file = of_gcloud;
  }
  return source;
}

Pass GoogleCredentials::pass() {
  const std::scoped_lock lock(mutex_);
  if (pass_ && Clock::now() < pass_->renewal) return *pass_;
  if (source_.file) {
    pass_ = KeyFile(*source_.file, source_.retry).pass();
  } else {
    pass_ = source_.metadata_server.empty() ? Pass{.holder = kAnonymous} : ask_metadata_server(source_);
    source_.server_expected = !pass_->token.empty();
  }
  return *pass_;
}

void GoogleCredentials::discard(const Pass& refused) {
  const std::scoped_lock lock(mutex_);
  if (pass_ && pass_->token == refused.token) pass_.reset();
}

}  // namespace brume
