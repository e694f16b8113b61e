#pragma once

#include "data/cache.h"
#include "data/feed.h"
#include "families/family.h"

namespace brume {

// Of its weights, which are all read, and of the settings that change what it gives.
[[nodiscard]] Digest digest_of_encoder(const Family& family, Role role, const Options& options);

// Where the results of a model's encoders are kept. Each encoder has a folder that is named by its weights
// and its settings, in which entries are named by what it was given.
struct EncodingCache {
  EncodingCache(const Cache& root, const Family& family, const Options& options);

  [[nodiscard]] static Digest key_of(const Arrays& tokens);
  [[nodiscard]] Digest key_of(const Item& picture) const;

  Cache text;
  Cache latents;
  bool masked;
  double fps;
};

}  // namespace brume
