#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// MaxDiffusion's keys that are not options.
namespace brume::maxdiffusion {

inline constexpr std::string_view kLoraConfig = "lora_config";  // which takes a map of lists

[[nodiscard]] std::vector<std::string> keys();
[[nodiscard]] bool has_key(std::string_view key);
[[nodiscard]] bool takes_list(std::string_view key);

// These two kinds have no effect, whatever their values. A hint tunes JAX, its kernels or its caches, or
// repeats what a model's own files say. A dead key does nothing in MaxDiffusion either.
[[nodiscard]] bool is_hint(std::string_view key);
[[nodiscard]] bool is_dead(std::string_view key);

// The option that the key is another name for.
[[nodiscard]] std::optional<std::string_view> option_named(std::string_view key);

}  // namespace brume::maxdiffusion
