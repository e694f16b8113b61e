#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "storage/file_source.h"
#include "storage/hub_settings.h"

namespace brume {

// Whether the Hub's rules allow `name`: "NAME" or "OWNER/NAME".
[[nodiscard]] bool is_repository_name(std::string_view name);

// The files of the commit that `revision` ("main" if empty) means now, each downloaded when it is first
// fetched. When the Hub cannot or may not be asked, they are the ones in the cache.
[[nodiscard]] std::shared_ptr<const FileSource> open_hub_repository(const std::string& name,
                                                                    const std::string& revision,
                                                                    const HubSettings& settings);

}  // namespace brume
