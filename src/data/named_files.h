#pragma once

#include "storage/storage.h"

namespace brume {

// Where the file may be that a table names, likeliest first. An InputError refuses a web address, and keeps a
// table that is not on this machine from naming files that are.
[[nodiscard]] std::vector<std::string> places_of(std::string named, const std::string& table,
                                                 const std::string& root);

// The first of those that exists. An InputError says that none does.
[[nodiscard]] FileInfo find_named(const Storage& storage, const std::string& named, const std::string& table,
                                  const std::string& root);

}  // namespace brume
