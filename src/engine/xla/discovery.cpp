#include "engine/xla/discovery.h"

#include <algorithm>
#include <array>
#include <format>
#include <fstream>
#include <ranges>
#include <utility>

#include "base/environment.h"

namespace brume::xla {
namespace {

namespace fs = std::filesystem;

struct Package {
  std::string_view name;  // for scripts/install-plugin
  std::string_view requirement;
  std::string_view file;
};

constexpr std::array<Package, 3> kPackages{{
    {"cpu", "xla-cpu-pjrt", "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"},
    {"cuda", "'jax[cuda13]'", "jax_plugins/xla_cuda13/xla_cuda_plugin.so"},
    {"tpu", "libtpu", "libtpu/libtpu.so"},
}};

// Google also makes its machines' network cards and disks, so the vendor alone says nothing.
constexpr std::string_view kGoogle = "0x1ae0";
constexpr std::array<std::string_view, 5> kTpuChips{"0x005e", "0x0062", "0x0063", "0x006f", "0x0076"};

std::vector<Path> entries_of(const Path& folder) {
  std::error_code absent;
  std::vector<Path> entries(fs::directory_iterator(folder, absent), fs::directory_iterator{});
  std::ranges::sort(entries, std::greater{});
  return entries;
}

std::string first_word(const Path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

std::vector<Path> folders_in(const char* variable) {
  std::vector<Path> folders;
  const std::string list = environment_variable(variable).value_or("");
  for (const auto folder : std::views::split(list, ':'))
    if (!folder.empty()) folders.emplace_back(std::string_view(folder));
  return folders;
}

std::vector<Path> package_folders(const Package& package) {
  const Path program_prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  std::vector folders{cache_folder() / "plugins" / package.name};
  folders.append_range(folders_in("PYTHONPATH"));

  std::vector prefixes{program_prefix};
  for (const auto* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) prefixes.append_range(folders_in(variable));
  for (const Path& commands : folders_in("PATH")) prefixes.push_back((commands / "..").lexically_normal());
  prefixes.push_back(expand_tilde("~/.local"));
  for (const Path& prefix : prefixes) {
    if (!prefix.is_absolute()) continue;  // code is never loaded from wherever the user happens to be
    for (const Path& python : entries_of(prefix / "lib"))
      if (python.filename().string().starts_with("python3"))
        folders.append_range(std::array{python / "site-packages", python / "dist-packages"});
  }
  // This lacks the libraries that running needs, so it comes last.
  if (package.name == "cuda") folders.push_back(cache_folder() / "plugins/cuda-compiler");
  return folders;
}

}  // namespace

std::optional<Platform> find_accelerator(const Path& root) {
  for (const Path& device : entries_of(root / "sys/bus/pci/devices"))
    if (first_word(device / "vendor") == kGoogle &&
        std::ranges::contains(kTpuChips, first_word(device / "device")))
      return Platform::Tpu;
  const std::optional<std::string> visible = environment_variable("CUDA_VISIBLE_DEVICES");
  if (visible && (visible->empty() || visible->starts_with('-'))) return std::nullopt;
  std::error_code absent;
  if (fs::exists(root / "dev/nvidiactl", absent) || is_file(root / "usr/lib/wsl/lib/libcuda.so.1"))
    return Platform::Gpu;
  return std::nullopt;
}

std::optional<Path> find_plugin(Platform platform) {
  const Package& package = kPackages.at(std::to_underlying(platform));
  for (const Path& folder : package_folders(package))
    if (is_file(folder / package.file)) return folder / package.file;
  return std::nullopt;
}

std::string how_to_install(Platform platform) {
  const Package& package = kPackages.at(std::to_underlying(platform));
  return std::format("Run `scripts/install-plugin {}` in a checkout of Brume, or `pip install {}`.",
                     package.name, package.requirement);
}

Platform platform_of_plugin(const Path& file) {
  const std::string name = file.filename();
  if (name.contains("tpu")) return Platform::Tpu;
  return name.contains("cuda") || name.contains("gpu") ? Platform::Gpu : Platform::Cpu;
}

}  // namespace brume::xla
