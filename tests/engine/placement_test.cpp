#include "engine/xla/placement.h"

#include <gmock/gmock.h>

#include <set>
#include <utility>

#include "engine/xla/discovery.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {
namespace {

using ::testing::ElementsAre;

std::vector<xla::Chip> slices_of(const Shape& grid, Index slices = 1) {
  std::vector<xla::Chip> chips;
  for (Index id = 0; id < slices * element_count(grid); ++id) {
    xla::Chip& chip = chips.emplace_back(id, "TPU", id / element_count(grid));
    for (Index rest = id; const Index side : grid)
      chip.coordinates.push_back(std::exchange(rest, rest / side) % side);
  }
  return chips;
}

// The most links between a chip and the next along a mesh axis, and back from the last to the first.
Index longest_hop(const xla::Placement& placement, MeshAxis axis) {
  Index longest = 0;
  for (Index device = 0; device < placement.mesh.devices(); ++device) {
    Mesh::Sizes next = placement.mesh.place_of(device);
    next[axis] = (next[axis] + 1) % placement.mesh.sizes[axis];
    const Shape& from = placement.chips[device].coordinates;
    const Shape& to = placement.chips[placement.mesh.device_at(next)].coordinates;
    Index links = 0;
    for (std::size_t i = 0; i < from.size(); ++i) links += std::abs(from[i] - to[i]);
    longest = std::max(longest, links);
  }
  return longest;
}

TEST(Placement, OneAxisIsARingOfNeighbours) {
  for (const Shape& grid : {Shape{2, 2, 1}, {2, 4, 1}, {4, 2, 1}, {2, 2, 2}, {2, 2, 4}})
    EXPECT_EQ(longest_hop(xla::place({{1, -1, 1, 1}}, slices_of(grid)), Fsdp), 1) << to_string(grid);
}

TEST(Placement, TheBusiestAxisGetsTheClosestChips) {
  const xla::Placement placement = xla::place({{1, 4, 1, 4}}, slices_of({2, 2, 4}));
  EXPECT_EQ(longest_hop(placement, TensorParallel), 1);
  EXPECT_EQ(longest_hop(xla::place({{-1, 1, 1, 2}}, slices_of({4, 4, 1})), TensorParallel), 1);
}

TEST(Placement, UsesEveryChipOnceAndCrossesSlicesOnlyAlongTheDcnAxis) {
  for (const Mesh::Sizes& sizes : {Mesh::Sizes{1, -1, 1, 1}, {1, 2, 4, 2}, {1, -1, 8, 1}, {1, 1, 1, 16}}) {
    const xla::Placement placement = xla::place({sizes, {-1, 1, 1, 1}}, slices_of({4, 4, 1}, 2));
    std::set<Index> ids;
    for (Index device = 0; const xla::Chip& chip : placement.chips) {
      ids.insert(chip.id);
      EXPECT_EQ(chip.slice, placement.mesh.place_of(device++)[Data]);
    }
    EXPECT_EQ(ids.size(), 32);
  }
}

TEST(Mesh, ThatDoesNotFitIsRefusedWithOneThatDoes) {
  const auto fitting = [](const Mesh::Sizes& sizes) {
    return [=] { std::ignore = MeshRequest{sizes}.fitted(8, 1); };
  };
  EXPECT_TRUE(
      refuses(fitting({-1, 6, 1, 1}), {"8 devices", "Try ici_data_parallelism=4 ici_fsdp_parallelism=2."}));
  EXPECT_TRUE(
      refuses(fitting({1, 2, 1, 2}), {"Try ici_data_parallelism=2 ici_fsdp_parallelism=2 ici_tensor"}));
  EXPECT_TRUE(refuses(fitting({-1, -1, 1, 1}), {"Only one", "Try ici_data_parallelism=8."}));
  EXPECT_THAT((MeshRequest{{1, -1, 2, 1}}).fitted(8, 2).mesh().sizes, ElementsAre(2, 4, 2, 1));
}

TEST(Mesh, KeepsHeadsWhole) {
  const Mesh mesh{{1, 2, 1, 2}};
  EXPECT_EQ(mesh.sharding_of({640, 640}, {{"heads", 10}, "embed"}), (Sharding{{TensorParallel}, {Fsdp}}));
  EXPECT_EQ(mesh.sharding_of({320, 320}, {{"heads", 5}, "embed"}), (Sharding{{}, {Fsdp}}));
}

TEST(Discovery, TellsTpusFromGooglesOtherDevices) {
  const TempFolder root;
  const auto add_device = [&](const std::string& address, const std::string& model) {
    write_file(root / "sys/bus/pci/devices" / address / "vendor", "0x1ae0\n");
    write_file(root / "sys/bus/pci/devices" / address / "device", model + "\n");
  };
  add_device("0000:00:03.0", "0x0042");  // a network card
  EXPECT_EQ(xla::find_accelerator(root.path()), std::nullopt);
  for (const auto* model : {"0x0062", "0x0063", "0x006f"}) {
    add_device("0000:00:04.0", model);
    EXPECT_EQ(xla::find_accelerator(root.path()), Platform::Tpu);
  }
}

}  // namespace
}  // namespace brume::testing
