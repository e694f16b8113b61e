#include "engine/xla/cards.h"

#include <dlfcn.h>

#include <algorithm>
#include <ranges>

#include "base/digest.h"

namespace brume::xla {
namespace {

constexpr std::size_t kUuidBytes = 16;

// Whether the call is there and succeeds.
template <class... Args>
bool ask_driver(const char* function, Args... args) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  const auto call = reinterpret_cast<int (*)(Args...)>(driver == nullptr ? nullptr : dlsym(driver, function));
  return call != nullptr && call(args...) == 0;
}

// One after another. Their numbers would not do: under a launcher, each process may count its own from 0.
std::string uuids_of_visible_cards() {
  std::string uuids;
  if (!ask_driver("cuInit", 0U)) return uuids;  // the plugin will say why
  std::array<char, kUuidBytes> uuid{};
  for (int number = 0, card = 0;
       ask_driver("cuDeviceGet", &card, number) && ask_driver("cuDeviceGetUuid_v2", uuid.data(), card);
       ++number)
    uuids.append_range(uuid);
  return uuids;
}

}  // namespace

std::optional<Shape> own_cards(Peers& peers) {
  const std::string uuids = uuids_of_visible_cards();
  const std::string mine = digest_of(uuids).text();
  const std::vector<std::string> all = peers.gather(mine);
  const auto cards = static_cast<Index>(uuids.size() / kUuidBytes);
  const Index sharers = std::ranges::count(all, mine);
  if (cards == 0 || sharers == 1) return std::nullopt;
  if (cards % sharers != 0) {
    fail<InputError>(
        "{} processes share {} GPU{} on this machine, and cannot take equal parts. Start one process on each "
        "machine, or one for each GPU.",
        sharers, cards, cards == 1 ? "" : "s");
  }
  const Index each = cards / sharers;
  const Index first = each * std::ranges::count(all | std::views::take(peers.hosts().rank()), mine);
  return Shape(std::from_range, std::views::iota(first, first + each));
}

}  // namespace brume::xla
