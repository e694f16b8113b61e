#pragma once

#include <system_error>
#include <utility>

#include "base/files.h"

// The file that a download grows in, which an earlier process may have begun.
namespace brume {

inline constexpr Index kMegabyte = 1'000'000;  // that progress is shown in

[[nodiscard]] inline Index bytes_downloaded(const Path& partial) {
  return is_file(partial) ? size_of_file(partial) : 0;
}

// A filesystem_error says that its disk cannot take so many more bytes.
inline void require_room_to_grow(const Path& partial, Index bytes) {
  if (std::cmp_greater(bytes, std::filesystem::space(partial).available))
    throw std::filesystem::filesystem_error("", partial, std::make_error_code(std::errc::no_space_on_device));
}

}  // namespace brume
