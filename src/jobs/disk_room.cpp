#include "jobs/disk_room.h"

#include <algorithm>
#include <utility>

#include "base/environment.h"
#include "base/log.h"
#include "engine/memory.h"

namespace brume {
namespace {

Index bytes_of(const TensorTypes& types) {
  Index bytes = 0;
  for (const auto& [name, type] : types) bytes += type.bytes();
  return bytes;
}

// Of the weights that train, and of the stored ones that a full model copies.
std::pair<Index, Index> weights_in(const Family& family) {
  Index trained = 0;
  Index copied = 0;
  for (const Component& component : family.components()) {
    if (component.trains()) {
      trained += bytes_of(component.parameters.stored_types());
    } else if (component.stored && !family.options().trains_lora()) {
      copied += bytes_of(component.stored().types);
    }
  }
  return {trained, copied};
}

// The most that the folder grows by in so many more saves. A new checkpoint is whole before an old one goes.
Index growth(const Family& family, Index state_bytes, Index present, Index saves) {
  const Options& options = family.options();
  const auto [trained, copied] = weights_in(family);
  const Index lora = options.trains_lora() ? trained : 0;
  const Index kept = options.keep_checkpoints.value_or(present + saves);
  const auto checkpoints = [&](Index most) {
    return (std::min(present + saves, most) - present) * (state_bytes + lora);
  };
  const Index result = options.save_model ? trained + copied + lora : 0;
  return (saves * lora) + std::max(checkpoints(std::max(kept, present) + 1), checkpoints(kept) + result);
}

std::optional<Index> free_bytes(const Path& folder) {
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
  if (unknown || space.capacity == 0) return std::nullopt;
  return std::min<std::uintmax_t>(space.available, std::numeric_limits<Index>::max());
}

}  // namespace

bool saves_at_end(const Options& options, Index total) {
  const Index every = options.checkpoint_every.value_or(0);
  return (options.save_final_checkpoint && (every != -1 || options.given("save_final_checkpoint"))) ||
         (every > 0 && total % every == 0);
}

void require_disk_room(const RunFolder& run, const Family& family, const TensorTypes& state, Index done,
                       Index total) {
  const Options& options = family.options();
  const Index every = options.checkpoint_every.value_or(0);
  const Index saves =
      (every > 0 ? ((total - 1) / every) - (done / every) : 0) + (saves_at_end(options, total) ? 1 : 0);
  const std::optional<Index> available = free_bytes(run.local());
  if (!available) return;
  if (is_remote(run.path().native())) {
    const auto [trained, copied] = weights_in(family);
    const Index needed =
        std::max(every == -1 && saves == 0 ? 0 : bytes_of(state), options.save_model ? trained + copied : 0);
    if (needed > *available)
      fail<InputError>(
          "Files pass through {} on their way to and from the bucket. They need {}, but its disk has {} "
          "free. Set "
          "XDG_CACHE_HOME to a folder with room, such as /dev/shm on a host with much memory.",
          cache_folder().string(), describe_bytes(needed), describe_bytes(*available));
    return;
  }
  const Index present = std::ssize(run.checkpoints());
  const auto report = [&](Index needed) {
    return std::format(
        "{} more in {}, whose disk has {} free. Make room or choose another output_dir, or lower "
        "keep_checkpoints: "
        "each takes {}.",
        describe_bytes(needed), run.path().string(), describe_bytes(*available),
        describe_bytes(bytes_of(state)));
  };
  if (const Index needed = growth(family, bytes_of(state), present, saves); needed > *available)
    fail<InputError>("The run needs {}", report(needed));
  if (every != 0) return;
  const Index timed_saves = options.keep_checkpoints.value_or(1) + 1;
  if (const Index needed = growth(family, bytes_of(state), present, timed_saves); needed > *available)
    log::warn("If the run lasts for {} checkpoints, it will need {}", timed_saves, report(needed));
}

}  // namespace brume
