#include "engine/xla/topology.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <ranges>

namespace brume::xla {
namespace {

constexpr Index kCardsInHost = 8;
constexpr Index kMostChips = 16384;

// The names that the GPU plugin knows them by.
const std::map<std::string, std::string> kCards{{"a100", "NVIDIA A100-SXM4-80GB"},
                                                {"a6000", "NVIDIA RTX A6000"},
                                                {"b200", "NVIDIA B200"},
                                                {"h100", "NVIDIA H100 80GB HBM3"},
                                                {"h200", "NVIDIA H200 141GB HBM3e"}};

struct TpuModel {
  std::string name;  // libtpu's
  Shape smallest_grid;
  Index cores;  // that a chip counts for in Google Cloud's names
  Index gibibytes;
};

const std::map<std::string, TpuModel> kTpus{
    {"v5p", {"v5", {2, 2, 1}, 2, 95}}, {"v5e", {"v5e", {1, 1}, 1, 16}}, {"v6e", {"v6e", {1, 1}, 1, 32}}};

// The plugin holds a description of each card, as a text that ends in a zero byte, and has no call to get it.
std::string card_description(const Path& plugin_file, const std::string& card) {
  const Index size = size_of_file(plugin_file);
  const std::shared_ptr<std::byte> mapping = map_file(plugin_file, 0, size);
  const std::string_view bytes(reinterpret_cast<const char*>(mapping.get()), size);
  const std::size_t name = bytes.find(std::format("device_description_str: {:?}", card));
  if (name == std::string_view::npos) {
    fail<InputError>("{} has no description of the {}. Compiling for it takes jax-cuda13-pjrt 0.12 or later.",
                     plugin_file.string(), card);
  }
  const std::size_t start = bytes.rfind("gpu_device_info {", name);
  return std::string(bytes.substr(start, bytes.find('\0', name) - start));
}

Topology::Request card_request(const Path& plugin_file, const std::string& card, Index count) {
  constexpr std::string_view kMemory = "device_memory_size:";
  const std::string description = card_description(plugin_file, card);
  const std::string grid = std::format("{}x1x{}", ceil_div(count, kCardsInHost),
                                       std::min(count, kCardsInHost));  // a host is a slice
  return {"cuda",
          {{"target_config", description}, {"topology", grid}},
          std::stoll(description.substr(description.find(kMemory) + kMemory.size()))};
}

// A slice grows by doubling its shortest side.
Topology::Request tpu_request(const TpuModel& model, Index chips) {
  Shape grid = model.smallest_grid;
  while (element_count(grid) < chips) *std::ranges::min_element(std::views::reverse(grid)) *= 2;
  std::string name = model.name + ":";
  for (const Index side : grid) name += std::format("{}{}", name.ends_with(':') ? "" : "x", side);
  return {name,
          {{"chip_config_name", std::string(model.cores == 2 ? "megacore" : "default")},
           {"chips_per_host_bounds", Shape{std::min<Index>(grid[0], 2), std::min<Index>(grid[1], 2), 1}}},
          model.gibibytes << 30};
}

}  // namespace

Topology::Topology(const std::string& name) {
  const std::size_t separator = std::min(name.find_first_of("xX-"), name.size());
  for (const char letter : name.substr(0, separator)) model_ += static_cast<char>(std::tolower(letter));
  const std::string count = separator == name.size() ? "1" : name.substr(separator + 1);
  std::from_chars(count.data(), count.data() + count.size(), chips_);
  bool exists = std::to_string(chips_) == count && chips_ > 0 && chips_ <= kMostChips;
  if (const auto tpu = kTpus.find(model_); tpu != kTpus.end()) {
    platform_ = Platform::Tpu;
    exists = exists && std::has_single_bit(static_cast<unsigned>(chips_));
    chips_ /= tpu->second.cores;
    exists = exists && chips_ >= element_count(tpu->second.smallest_grid) && chips_ != 2;
  } else {
    exists = exists && kCards.contains(model_) && (chips_ <= kCardsInHost || chips_ % kCardsInHost == 0);
  }
  if (!exists) {
    fail<InputError>(
        "compile_topology is '{:.80}'. Name cards ({:n:}) and their count, as in h100x8, or a TPU slice "
        "({:n:}) as Google Cloud does, as in v5p-8.",
        name, std::vector(std::from_range, std::views::keys(kCards)),
        std::vector(std::from_range, std::views::keys(kTpus)));
  }
}

Topology::Request Topology::request(const Path& plugin_file) const {
  return platform_ == Platform::Tpu ? tpu_request(kTpus.at(model_), chips_)
                                    : card_request(plugin_file, kCards.at(model_), chips_);
}

}  // namespace brume::xla
