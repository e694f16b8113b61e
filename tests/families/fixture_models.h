#pragma once

#include <algorithm>

#include "families/family.h"

// The tiny models of tests/fixtures, by the names of their results in models/reference: "sd1",
// "wan_t2v-lora".
namespace brume::testing {

[[nodiscard]] Arrays read_reference(const std::string& name);

// `keys` are further options.
[[nodiscard]] std::unique_ptr<Family> open_fixture(const std::string& name, const std::string& dtype,
                                                   std::vector<std::string> keys = {});

// The engine "native" or "xla", holding all of the family's weights.
[[nodiscard]] std::unique_ptr<Engine> engine_with(const Family& family, const std::string& engine);

// The "moments" of `pixels`, and `latents` "decoded". Both are in diffusers' terms, unscaled and with
// log-variances, but have their channels last.
[[nodiscard]] Arrays run_vae(const Family& family, Autoencoder& vae, const Array& pixels,
                             const Array& latents);

// Of a test whose parameters are a model and an engine.
inline constexpr auto kCaseName = [](const auto& both) {
  std::string name = std::get<0>(both.param) + "_" + std::get<1>(both.param);
  std::ranges::replace(name, '-', '_');
  return name;
};

}  // namespace brume::testing
