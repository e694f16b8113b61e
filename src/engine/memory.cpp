#include "engine/memory.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"

namespace brume {

Footprint combined(std::span<const Footprint> footprints) {
  Footprint all;
  for (const auto& [buffers, scratch] : footprints) {
    all.buffers.insert_range(buffers);
    all.scratch = std::max(all.scratch, scratch);
  }
  return all;
}

Index total_bytes(const Footprint& footprint) {
  return std::ranges::fold_left(std::views::values(footprint.buffers), footprint.scratch, std::plus{});
}

std::string describe_bytes(Index bytes) {
  if (bytes <= 50'000) return std::format("{} kB", ceil_div(bytes, 1000));  // which would show as 0.0 MB
  const auto count = static_cast<double>(bytes);
  return count < 1e9 ? std::format("{:.1f} MB", count / 1e6) : std::format("{:.1f} GB", count / 1e9);
}

void refuse_for_memory(std::string_view what, Index needed, std::optional<Index> capacity,
                       std::string_view detail) {
  fail<InputError>(
      "Out of device memory: {} needs at least {} on each device{}.{}{}\n"
      "Lower per_device_batch_size and raise gradient_accumulation_steps, or lower resolution; "
      "set remat_policy=full, optimizer=adafactor or weights_dtype=bfloat16; "
      "or, with several devices, set ici_fsdp_parallelism=-1.",
      what, describe_bytes(needed), capacity ? ", which has " + describe_bytes(*capacity) + " for it" : "",
      detail.empty() ? "" : " The plugin says: ", detail);
}

}  // namespace brume
