#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace brume {

Json parse_json(std::string_view text, std::string_view where) {
  constexpr int kDeepest = 64;
  Json value;
  try {
    value = Json::parse(text);
  } catch (const Json::exception& problem) {
    const std::string_view message = problem.what();  // "[json.exception.NAME] explanation"
    fail<InputError>("{} is not valid JSON: {:.300}.", where, message.substr(message.find("] ") + 2));
  }
  // The parser and the destructor do not recurse, but copying and printing do.
  const auto check_depth = [&](this const auto& self, const Json& node, int depth) -> void {
    if (!node.is_structured()) return;
    if (depth > kDeepest) fail<InputError>("{} is nested more than {} deep.", where, kDeepest);
    for (const Json& child : node) self(child, depth + 1);
  };
  check_depth(value, 1);
  return value;
}

Json read_json(const Path& file) { return parse_json(read_file(file, Index{256} << 20), file.string()); }

void write_json(const Path& file, const Json& value) {
  write_file(file, value.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace brume
