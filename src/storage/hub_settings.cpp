#include "storage/hub_settings.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <initializer_list>

#include "base/error.h"
#include "storage/http.h"

namespace brume {
namespace {

// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& otherwise = {}) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

bool is_on(const std::string& value) {
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"},
                             [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

std::chrono::seconds timeout(const char* name, std::chrono::seconds otherwise) {
  constexpr Index kLongest = 3600;
  const std::string text = variable({name}, "0");
  Index seconds = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (problem != std::errc{} || *end != '\0' || seconds < 0) {
    fail<InputError>("{} is \"{}\". Set it to a whole number of seconds.", name, text);
  }
  return seconds == 0 ? otherwise : std::chrono::seconds(std::min(seconds, kLongest));
}

std::string checked_token(std::string_view text, std::string_view source) {
  constexpr std::string_view kBlanks = " \t\r\n";
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  if (std::ranges::any_of(text, [](unsigned char letter) { return letter <= ' ' || letter > '~'; })) {
    fail<InputError>("The Hugging Face token in {} is not one word of ASCII text. Copy it there again.",
                     source);
  }
  return std::string(text);
}

std::string stored_token(const Path& home) {
  if (is_on(variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) return {};
  std::string token = checked_token(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}), "HF_TOKEN");
  const Path file = expand_tilde(variable({"HF_TOKEN_PATH"}, home / "token"));
  if (token.empty() && is_file(file)) return checked_token(read_file(file, 1 << 16), file.string());
  return token;
}

}  // namespace

HubSettings HubSettings::from_environment(const std::string& token) {
  const Path home =
      expand_tilde(variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
  HubSettings settings{
      .endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co"),
      .cache = expand_tilde(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")),
      .token = token.empty() ? stored_token(home) : checked_token(token, "the configuration"),
      .offline = is_on(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})),
      .show_progress = !is_on(variable({"HF_HUB_DISABLE_PROGRESS_BARS"})),
  };
  settings.metadata_patience = timeout("HF_HUB_ETAG_TIMEOUT", settings.metadata_patience);
  settings.download_patience = timeout("HF_HUB_DOWNLOAD_TIMEOUT", settings.download_patience);
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (http::host_of(settings.endpoint).empty()) {
    fail<InputError>("HF_ENDPOINT is not a web address. Give one that starts with https://, or unset it.");
  }
  return settings;
}

}  // namespace brume
