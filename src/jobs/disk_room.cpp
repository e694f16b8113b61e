#include "jobs/disk_room.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "base/environment.h"
#include "base/log.h"
#include "base/problems.h"
#include "engine/memory.h"
#include "jobs/save_policy.h"
#include "storage/download_plan.h"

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
      try {
        copied += bytes_of(component.stored().types);
      } catch (const NotDownloaded&) {
        copied += bytes_of(component.parameters.stored_types());
      }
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

Path nearest_existing(const Path& folder) {
  std::error_code absent;
  Path path = std::filesystem::absolute(folder, absent);
  while (path.has_relative_path() && !std::filesystem::exists(path, absent)) path = path.parent_path();
  return path;
}

dev_t disk_of(const Path& folder) {
  struct stat status{};
  stat(nearest_existing(folder).c_str(), &status);
  return status.st_dev;
}

void check_disk(std::span<const DiskNeed> needs) {
  const std::optional<Index> available = free_bytes(needs.front().folder);
  if (!available) return;
  const auto shortage = [&](const auto& bytes_of_need) -> std::optional<std::string> {
    Index total = 0;
    std::string parts;
    std::string remedies;
    for (const DiskNeed& need : needs) {
      if (bytes_of_need(need) == 0) continue;
      total += bytes_of_need(need);
      parts += std::format("{}{} for {} in {}", parts.empty() ? "" : ", and ",
                           describe_bytes(bytes_of_need(need)), need.purpose, need.folder.string());
      remedies += ' ' + need.remedy;
    }
    if (total <= *available) return std::nullopt;
    return std::format("{} more on a disk that has {} free: {}.{}", describe_bytes(total),
                       describe_bytes(*available), parts, remedies);
  };
  if (const auto sure = shortage([](const DiskNeed& need) { return need.bytes; }))
    fail<InputError>("The run needs {}", *sure);
  if (const auto likely = shortage([](const DiskNeed& need) { return need.most(); }))
    log::warn("The run may need {}", *likely);
}

}  // namespace

std::optional<Index> free_bytes(const Path& folder) {
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(nearest_existing(folder), unknown);
  if (unknown || space.capacity == 0) return std::nullopt;
  return std::min<std::uintmax_t>(space.available, std::numeric_limits<Index>::max());
}

void check_disks(std::span<const DiskNeed> needs, Problems& problems) {
  std::map<dev_t, std::vector<DiskNeed>> by_disk;
  for (const DiskNeed& need : needs) by_disk[disk_of(need.folder)].push_back(need);
  for (const auto& [disk, its] : by_disk) problems.attempt("disk", [&] { check_disk(its); });
}

DiskNeed room_for_saves(const RunFolder& run, const Family& family, const TensorTypes& state, Index done,
                        Index total) {
  const Options& options = family.options();
  const Index every = options.checkpoint_every.value_or(0);
  const Index saves =
      (every > 0 ? ((total - 1) / every) - (done / every) : 0) + (saves_at_end(options, total) ? 1 : 0);
  if (run.is_in_bucket()) {
    const auto [trained, copied] = weights_in(family);
    return {
        .purpose = "files on their way to and from the bucket",
        .folder = cache_folder(),
        .bytes = std::max(every == -1 && saves == 0 ? 0 : bytes_of(state),
                          options.save_model ? trained + copied : 0),
        .remedy = "Set XDG_CACHE_HOME to a folder with room, such as /dev/shm on a host with much memory."};
  }
  const Index present = std::ssize(run.checkpoints());
  const Index timed_saves = every == 0 ? options.keep_checkpoints.value_or(1) + 1 : 0;
  return {"checkpoints and the result", run.path(), growth(family, bytes_of(state), present, saves),
          growth(family, bytes_of(state), present, timed_saves),
          std::format("Make room or choose another output_dir, or lower keep_checkpoints: each takes {}.",
                      describe_bytes(bytes_of(state)))};
}

}  // namespace brume
