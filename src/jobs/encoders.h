#pragma once

#include <span>

#include "families/family.h"

namespace brume {

// A family's text encoders as a function of arrays. load_frozen() comes before a call.
class TextEncoders {
 public:
  TextEncoders(Engine& engine, const Family& family);

  // How many batches are best given at once: a streamed encoder is read through for each call.
  [[nodiscard]] Index batches_at_once() const { return streamed_.empty() ? 1 : 64; }
  [[nodiscard]] std::vector<Arrays> operator()(std::vector<Arrays> batches);  // of tokens

 private:
  Engine* engine_;
  const Family* family_;
  std::vector<const Component*> streamed_;
  Compiled whole_;
};

// What these keep on each device while they are loaded.
[[nodiscard]] Footprint weights_of_encoders(const Engine& engine, const Family& family);
[[nodiscard]] Footprint weights_of(Role role, const Engine& engine, const Family& family);

[[nodiscard]] Index streamed_bytes(const Engine& engine, const Family& family);  // for each device

// For sampling, where stream_weights is unset.
void stream_denoiser_if_crowded(const Engine& engine, Family& family, Index room);

// Whether loaded encoders' weights stay off the device until each is used.
void offload_encoders(const Engine& engine, Family& family, bool offloaded);

// Of the frozen components that have these roles, and are not streamed.
void load_frozen(Engine& engine, const Family& family, std::initializer_list<Role> roles);
void release_frozen(Engine& engine, const Family& family, std::initializer_list<Role> roles);

}  // namespace brume
