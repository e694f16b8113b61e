#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "graph/op.h"

namespace brume::kernels {

// A chain of element-wise functions over strided operands, run one tile at a time so that the values between
// them stay in the first-level cache. Operand 0 receives the result. A register holds a tile of 32-bit
// values.
struct Loop {
  static constexpr Index kTile = 1024;
  static constexpr Index kWidestVector = 16;

  enum class Role : std::uint8_t { Outer, Rows, Columns };

  struct Axis {
    Index count = 1;
    Shape strides;  // of each operand, in elements
    Role role = Role::Outer;
  };

  struct Constant {
    int result;
    std::uint32_t bits;
  };

  struct Instruction {
    int operand = 0;  // loads this one; if it is 0, applies the function instead
    Function function{};
    DType from{};  // of the last argument
    DType to{};
    std::array<int, 3> arguments{};
    int result = 0;
  };

  std::vector<DType> types;  // of the operands
  std::vector<Constant> constants;
  std::vector<Instruction> instructions;
  int registers = 0;
  int result = 0;

  Axis rows;  // the two axes that a tile spans
  Axis columns;
  Index tile_rows = 1;
  Index tile_columns = 0;   // a multiple of the widest vector
  std::vector<Axis> tiles;  // from tile to tile; the axes that are reduced come last

  std::optional<Reduction> reduction;
  Index groups = 1;  // of tiles that go to the same place in the result
  Index tiles_per_group = 1;
  Index parts = 1;  // each reduces a share of every group, and has its own result, `part_stride` further on
  Index part_stride = 0;
};

void run_loop(const Loop& loop, std::byte* const* operands);

}  // namespace brume::kernels
