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

// Each host has a square of four chips, as on a TPU pod.
std::vector<xla::Chip> pod_of(const Shape& grid, Index slices = 1) {
  std::vector<xla::Chip> chips = slices_of(grid, slices);
  for (xla::Chip& chip : chips) {
    const Shape& at = chip.coordinates;
    chip.host = (((chip.slice * grid[2]) + at[2]) * grid[1] + (at[1] / 2)) * grid[0] + (at[0] / 2);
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

TEST(Placement, GivesEachHostOfAPodItsShareOfTheRows) {
  for (const Shape& grid : {Shape{4, 4, 1}, {4, 8, 1}, {2, 2, 4}, {4, 4, 4}}) {
    for (const Mesh::Sizes& sizes : {Mesh::Sizes{-1, 1, 1, 1},
                                     {1, -1, 1, 1},
                                     {-1, 4, 1, 1},
                                     {1, -1, 1, 4},
                                     {-1, 2, 2, 1},
                                     {1, -1, 4, 2}}) {
      const xla::Placement placement = xla::place({sizes}, pod_of(grid, 2));
      const Mesh& mesh = placement.mesh;
      SCOPED_TRACE(to_string(grid) + mesh.describe());
      const Shape batch{mesh.batch_parts()};
      std::set<Index> ids;
      for (Index device = 0; const xla::Chip& chip : placement.chips) {
        ids.insert(chip.id);
        const HostShare share = placement.share_of(chip.host);
        const Index row = mesh.shard_origin(batch, mesh.sharding_of(batch, {"batch"}), device++)[0];
        ASSERT_EQ(row * share.count / batch[0], share.index);
        ASSERT_EQ(placement.mesh_of(chip.host).batch_parts() * share.count, batch[0]);
      }
      EXPECT_EQ(std::ssize(ids), mesh.devices());
    }
  }
}

TEST(Placement, KeepsWholeAxesOfAPodWhereTheRowsAllowIt) {
  const xla::Placement placement = xla::place({{1, 4, 1, 4}}, pod_of({4, 4, 1}));
  EXPECT_THAT(placement.mesh_of(0).sizes, ElementsAre(1, 2, 1, 2));
  EXPECT_EQ(placement.share_of(0).count, 2);
}

TEST(Placement, RefusesHostsThatCannotShareABatch) {
  const auto placing = [](const MeshRequest& request, const std::vector<xla::Chip>& chips) {
    return [=] { std::ignore = xla::place(request, chips); };
  };
  EXPECT_TRUE(refuses(placing({{-1, 1, 1, 1}, {1, 2, 1, 1}}, pod_of({2, 2, 1}, 2)),
                      {"Try ici_data_parallelism=1 ici_fsdp_parallelism=4."}));
  std::vector<xla::Chip> cards(12);
  for (Index id = 0; id < 12; ++id) cards[id] = {.id = id, .host = id / 4};
  EXPECT_TRUE(refuses(placing({{-1, 1, 1, 3}}, cards), {"product (3)", "4 devices"}));
  std::vector<xla::Chip> uneven = pod_of({2, 2, 2});
  uneven.pop_back();
  EXPECT_TRUE(refuses(placing({}, uneven), {"same number of devices", "3, 4"}));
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
