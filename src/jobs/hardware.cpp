#include "jobs/hardware.h"

#include <algorithm>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "config/spelling.h"
#include "engine/hosts.h"
#include "engine/native/native_engine.h"
#include "engine/xla/discovery.h"
#include "engine/xla/xla_engine.h"
#include "storage/local_copies.h"
#include "storage/mirror.h"

namespace brume {
namespace {

Platform choose_platform(const Options& options) {
  using enum Options::Hardware;
  if (options.hardware == Cpu || options.engine == Options::Engine::Native) return Platform::Cpu;
  if (options.hardware == Auto) {
    if (options.pjrt_plugin) return xla::platform_of_plugin(*options.pjrt_plugin);
    return options.cpu_device_count > 1 ? Platform::Cpu : xla::find_accelerator().value_or(Platform::Cpu);
  }
  const Platform asked = options.hardware == Gpu ? Platform::Gpu : Platform::Tpu;
  if (options.pjrt_plugin || xla::find_accelerator() == asked) return asked;
  fail<InputError>(
      "{} Set hardware=auto to use what is here; `brume devices` lists it.",
      asked == Platform::Gpu
          ? "hardware is gpu, but no NVIDIA GPU was found. Check its driver and CUDA_VISIBLE_DEVICES."
          : "hardware is tpu, but no TPU was found. Run on a TPU VM.");
}

void warn_of_idle_keys(const Options& options, std::initializer_list<std::string_view> keys,
                       std::string_view where) {
  std::vector<std::string> idle;
  for (const std::string_view key : keys)
    if (options.given(key) && !is_default(options, key)) idle.emplace_back(key);
  if (!idle.empty()) log::warn("{} {} no effect {}.", joined(idle), idle.size() == 1 ? "has" : "have", where);
}

bool uses_xla(const Options& options, Platform platform) {
  return platform != Platform::Cpu || options.engine == Options::Engine::Xla || options.pjrt_plugin ||
         options.cpu_device_count > 1;
}

Path local_compile_cache(const Options& options) {
  const Path named = options.jax_cache_dir.value_or(cache_folder() / "xla");
  return is_remote(named.native()) ? local_place("xla-mirrors", named.native()) : named;
}

void require_plain_mesh(const MeshRequest& mesh, bool has_other_hosts) try {
  std::ignore = mesh.fitted(1, 1);
} catch (const InputError& problem) {
  fail<InputError>("{} {}", problem.what(),
                   has_other_hosts ? "On CPUs each host is one device that holds the whole model, and the "
                                     "hosts divide the batch without being asked."
                                   : "To try out a mesh on this CPU, set cpu_device_count.");
}

std::unique_ptr<Engine> start_engine(const Options& options, Hosts* hosts) {
  XlaSettings settings = xla_settings(options);
  settings.hosts = hosts;
  settings.platform = choose_platform(options);
  if (settings.platform != Platform::Gpu) warn_of_idle_keys(options, {"memory_fraction"}, "without a GPU");
  if (settings.platform != Platform::Cpu) warn_of_idle_keys(options, {"cpu_device_count"}, "on accelerators");
  if (uses_xla(options, settings.platform)) return make_xla_engine(settings);
  warn_of_idle_keys(options,
                    {"attention", "flash_block_sizes", "flash_min_seq_length", "precision", "jax_cache_dir"},
                    "on the native engine");
  require_plain_mesh(settings.mesh, hosts != nullptr);
  return make_native_engine({.hosts = hosts});
}

}  // namespace

std::unique_ptr<Engine> make_engine(const Options& options, Hosts* hosts) {
  if (options.compile_topology)
    fail<InputError>("compile_topology names hardware that is absent, so only `brume check` takes it.");
  const Index count = hosts != nullptr ? hosts->count() : 1;
  std::unique_ptr<Engine> engine = start_engine(options, count > 1 ? hosts : nullptr);
  log::info("Hardware: {}{}", engine->describe(),
            count > 1 && hosts_sum(options) ? std::format(", on each of {} hosts", count) : "");
  return engine;
}

bool hosts_sum(const Options& options) { return !uses_xla(options, choose_platform(options)); }

std::shared_ptr<void> mirror_compile_cache(const Options& options) {
  const std::string named = options.jax_cache_dir.value_or("");
  if (!options.compile_cache || !is_remote(named)) return nullptr;
  if (!options.compile_topology && !uses_xla(options, choose_platform(options))) return nullptr;
  return std::make_shared<Mirror>(named, local_compile_cache(options), "*.brume-xla");
}

XlaSettings xla_settings(const Options& options) {
  using Kernel = AttentionSettings::Kernel;
  const std::map<Options::Attention, Kernel> kernels{{Options::Attention::Flash, Kernel::Best},
                                                     {Options::Attention::Ring, Kernel::Best},
                                                     {Options::Attention::Blockwise, Kernel::Blockwise},
                                                     {Options::Attention::DotProduct, Kernel::DotProduct}};
  const std::map<Options::Precision, Precision> precisions{{Options::Precision::Default, Precision::Default},
                                                           {Options::Precision::High, Precision::High},
                                                           {Options::Precision::Highest, Precision::Highest}};
  const auto& [queries, keys, backward_queries, backward_keys] = options.flash_block_sizes;
  XlaSettings settings{
      .plugin = options.pjrt_plugin,
      .cpu_devices = options.cpu_device_count,
      .memory_fraction = options.memory_fraction,
      .mesh = {{options.ici_data_parallelism, options.ici_fsdp_parallelism, options.ici_context_parallelism,
                options.ici_tensor_parallelism},
               {options.dcn_data_parallelism, options.dcn_fsdp_parallelism, options.dcn_context_parallelism,
                options.dcn_tensor_parallelism}},
      .attention = {.kernel = kernels.at(options.attention),
                    .ring = options.attention == Options::Attention::Ring,
                    .least_tokens = options.flash_min_seq_length,
                    .forward = {queries, keys},
                    .backward = {backward_queries.value_or(queries), backward_keys.value_or(keys)}},
      .precision = precisions.at(options.precision),
      .deterministic = options.deterministic};
  if (options.compile_cache) settings.cache = local_compile_cache(options);
  return settings;
}

std::string plugin_to_install(const Options& options) {
  if (options.pjrt_plugin) return "";
  const Platform platform =
      options.compile_topology ? platform_of_topology(*options.compile_topology) : choose_platform(options);
  if (platform == Platform::Gpu) return xla::find_accelerator() == Platform::Gpu ? "cuda" : "cuda-compiler";
  return platform == Platform::Tpu ? "tpu" : "";
}

Index batch_size(const Options& options, const Mesh& mesh) {
  constexpr double kSlack = 1e-3;  // so that 3 devices at 0.3333 make 1
  if (!options.per_device_batch_size) return mesh.batch_parts();
  return std::max<Index>(
      1, static_cast<Index>(*options.per_device_batch_size * static_cast<double>(mesh.devices()) + kSlack));
}

}  // namespace brume
