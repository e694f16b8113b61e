#pragma once

#include "data/cache.h"
#include "data/feed.h"
#include "data/stream.h"

namespace brume {

// The steps of this host's share of a stream. A share is read round and round, so no host runs out before the
// others. Bad records are passed over, and the next ones take their places.
[[nodiscard]] std::unique_ptr<Feed> stream_feed(std::shared_ptr<const Stream> stream, const Cache& cache,
                                                const Options& options, const Batching& batching);

}  // namespace brume
