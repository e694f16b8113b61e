#pragma once

#include "config/options.h"
#include "engine/engine.h"
#include "engine/xla/settings.h"

namespace brume {

// The engine that the options ask for, which it names in the log. An InputError says why it is not to be had.
[[nodiscard]] std::unique_ptr<Engine> make_engine(const Options& options, Hosts* hosts = nullptr);

// Whether each of several hosts would have an engine of its own, so that they exchange their gradients.
[[nodiscard]] bool hosts_sum(const Options& options);

// While the result lives, a remote jax_cache_dir shares its programs with the folder that the engine uses.
[[nodiscard]] std::shared_ptr<void> mirror_compile_cache(const Options& options);

[[nodiscard]] XlaSettings xla_settings(const Options& options);

// The accelerator's plugin that these options need, as scripts/install-plugin names it, or nothing.
[[nodiscard]] std::string plugin_to_install(const Options& options);

// The samples in one pass through the model, on all devices together. It is at least 1.
[[nodiscard]] Index batch_size(const Options& options, const Mesh& mesh);

}  // namespace brume
