#pragma once

#include <cstdint>
#include <filesystem>
#include <format>
#include <string_view>

// Messages for the user. They go to standard error, and to a file once one is named.
namespace brume::log {

enum class Level : std::uint8_t { Info, Warning, Error };

void write(Level level, std::string_view message);

// Appends every later message to `file` as well.
void also_to(const std::filesystem::path& file);

// Keeps `line` below the messages on a terminal, until it is replaced. An empty one clears it.
void show_status(std::string_view line);

template <class... Args>
void info(std::format_string<const Args&...> text, const Args&... args) {
  write(Level::Info, std::vformat(text.get(), std::make_format_args(args...)));
}

template <class... Args>
void warn(std::format_string<const Args&...> text, const Args&... args) {
  write(Level::Warning, std::vformat(text.get(), std::make_format_args(args...)));
}

}  // namespace brume::log
