#pragma once

#include "data/census.h"
#include "data/source.h"
#include "jobs/sample_layout.h"

namespace brume {

// What the run's encodings may yet add to the source's cache.
[[nodiscard]] Index cache_bytes(const Census& census, const Source& source, const Family& family,
                                const SampleLayout& layout, const Options& options);

}  // namespace brume
