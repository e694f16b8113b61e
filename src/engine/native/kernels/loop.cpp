#include "engine/native/kernels/loop.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <ranges>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/native/kernels/loop.cpp"
#include <hwy/foreach_target.h>

#include "engine/native/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {
namespace {

// One element of an operand, as a register holds it.
template <class T>
HWY_INLINE float widened(T value) {
  if constexpr (std::is_same_v<T, std::uint8_t>)
    return std::bit_cast<float>(static_cast<std::uint32_t>(value));
  else
    return hwy::ConvertScalarTo<float>(value);
}

template <class T>
HWY_INLINE T narrowed(float value) {
  if constexpr (std::is_same_v<T, std::uint8_t>)
    return static_cast<T>(std::bit_cast<std::uint32_t>(value));
  else
    return hwy::ConvertScalarTo<T>(value);
}

// The same for a vector.
template <class T, class Count>
HWY_INLINE Floats load_widened(const T* from, Count lanes) {
  if constexpr (std::is_same_v<T, std::uint8_t>)
    return hn::BitCast(kFloats, hn::PromoteTo(kWords, load_as_stored(from, lanes)));
  else
    return load(from, lanes);
}

template <class T, class Count>
HWY_INLINE void store_narrowed(Floats values, T* to, Count lanes) {
  if constexpr (std::is_same_v<T, std::uint8_t>)
    store_as_it_is(hn::TruncateTo(Stored<T>(), hn::BitCast(kWords, values)), to, lanes);
  else
    store(values, to, lanes);
}

// Integers of 32 bits move as floats do.
template <class Body>
HWY_INLINE void with_element_type(DType dtype, const Body& body) {
  if (dtype == DType::Bool || dtype == DType::U8)
    body(std::uint8_t{});
  else
    with_float_type(dtype, body);
}

template <class T>
HWY_INLINE void read_row(const T* from, Index stride, Index count, float* to) {
  if (stride == 0) {
    const Floats value = splat(widened(*from));
    for (Index i = 0; i < count; i += kLanes) store(value, to + i);
    return;
  }
  if (stride == 1) {
    for_vectors(count, [&](Index i, auto lanes) { store(load_widened(from + i, lanes), to + i); });
    return;
  }
  for (Index i = 0; i < count; ++i) to[i] = widened(from[i * stride]);
}

template <class T>
HWY_INLINE void write_row(const float* from, Index count, T* to, Index stride) {
  if (stride == 1) {
    for_vectors(count, [&](Index i, auto lanes) { store_narrowed(load(from + i), to + i, lanes); });
    return;
  }
  for (Index i = 0; i < count; ++i) to[i * stride] = narrowed<T>(from[i]);
}

// One thread's registers, and the tile that they hold.
class LoopWorker {
 public:
  LoopWorker(const Loop& loop, std::byte* const* operands) : loop_(loop), operands_(operands) {
    struct alignas(64) Register {
      std::array<float, Loop::kTile> values;
    };
    thread_local std::vector<Register> registers;
    thread_local Shape offsets;
    registers.resize(std::max<std::size_t>(registers.size(), loop.registers + 1));
    offsets.resize(loop.types.size());
    registers_ = registers.front().values.data();
    offsets_ = offsets;
    for (const auto [result, bits] : loop.constants) fill(at(result), std::bit_cast<float>(bits));
  }

  void map(Index tile) {
    compute(tile);
    write(at(loop_.result), 0);
  }

  template <class Combine>
  void reduce(Index group, Index part, float identity, const Combine& combine) {
    const Index width = loop_.tile_columns;
    float* totals = at(loop_.registers);
    const auto add_row = [&](const float* from, float* to, Index count) {
      for_vectors(count,
                  [&](Index i, auto lanes) { store(combine(load(from + i), load(to + i)), to + i, lanes); });
    };
    fill(totals, identity);
    const Index tiles = loop_.tiles_per_group;
    for (Index tile = tiles * part / loop_.parts; tile < tiles * (part + 1) / loop_.parts; ++tile) {
      compute(group * tiles + tile);
      for (Index row = 0; row < rows_; ++row)
        add_row(at(loop_.result) + row * width, totals + row * width, columns_);
    }
    for (Index row = 1; row < loop_.tile_rows; ++row) add_row(totals + row * width, totals, width);
    rows_ = 1;
    if (loop_.columns.strides[0] == 0) {
      Floats total = splat(identity);
      for (Index i = 0; i < width; i += kLanes) total = combine(total, load(totals + i));
      totals[0] =
          loop_.reduction == Reduction::Sum ? hn::ReduceSum(kFloats, total) : hn::ReduceMax(kFloats, total);
      columns_ = 1;
    }
    write(totals, part * loop_.part_stride);
  }

 private:
  [[nodiscard]] float* at(int number) const { return registers_ + number * Loop::kTile; }

  void fill(float* to, float value) const { read_row(&value, 0, loop_.tile_rows * loop_.tile_columns, to); }

  void locate(Index tile) {
    std::ranges::fill(offsets_, 0);
    rows_ = loop_.tile_rows;
    columns_ = std::min(loop_.tile_columns, loop_.columns.count);
    for (const Loop::Axis& axis : std::views::reverse(loop_.tiles)) {
      const Index position = tile % axis.count;
      tile /= axis.count;
      for (std::size_t i = 0; i < offsets_.size(); ++i) offsets_[i] += position * axis.strides[i];
      if (axis.role == Loop::Role::Rows) rows_ = std::min(rows_, loop_.rows.count - position * rows_);
      if (axis.role == Loop::Role::Columns)
        columns_ = std::min(columns_, loop_.columns.count - position * columns_);
    }
  }

  void compute(Index tile) {
    locate(tile);
    const Index count = (rows_ - 1) * loop_.tile_columns + columns_;
    for (const Loop::Instruction& instruction : loop_.instructions) {
      const auto [a, b, c] = instruction.arguments;
      if (instruction.operand != 0)
        read(instruction.operand, at(instruction.result));
      else
        apply(instruction, {at(a), at(b), at(c), at(instruction.result), count});
    }
  }

  void read(int operand, float* to) const {
    with_element_type(loop_.types[operand], [&]<class T>(T) {
      const T* from = reinterpret_cast<const T*>(operands_[operand]) + offsets_[operand];
      for (Index row = 0; row < rows_; ++row)
        read_row(from + row * loop_.rows.strides[operand], loop_.columns.strides[operand], columns_,
                 to + row * loop_.tile_columns);
    });
  }

  void write(const float* from, Index offset) const {
    with_element_type(loop_.types[0], [&]<class T>(T) {
      T* to = reinterpret_cast<T*>(operands_[0]) + offsets_[0] + offset;
      for (Index row = 0; row < rows_; ++row)
        write_row(from + row * loop_.tile_columns, columns_, to + row * loop_.rows.strides[0],
                  loop_.columns.strides[0]);
    });
  }

  const Loop& loop_;
  std::byte* const* operands_;
  float* registers_;
  std::span<Index> offsets_;  // of the tile in each operand
  Index rows_ = 0;
  Index columns_ = 0;
};

void run_loop(const Loop& loop, std::byte* const* operands) {
  const Index tasks = loop.groups * loop.parts;
  const Index elements = loop.groups * loop.tiles_per_group * loop.tile_rows * loop.tile_columns;
#pragma omp parallel if (tasks > 1 && elements >= kParallelFrom)
  {
    LoopWorker worker(loop, operands);
#pragma omp for schedule(static) nowait
    for (Index task = 0; task < tasks; ++task) {
      const Index group = task % loop.groups;
      const Index part = task / loop.groups;
      if (!loop.reduction)
        worker.map(task);
      else if (loop.reduction == Reduction::Sum)
        worker.reduce(group, part, 0, [](Floats a, Floats b) { return hn::Add(a, b); });
      else
        worker.reduce(group, part, -std::numeric_limits<float>::infinity(),
                      [](Floats a, Floats b) { return hn::Max(a, b); });
    }
  }
}

}  // namespace
}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brume::kernels {

HWY_EXPORT(run_loop);
void run_loop(const Loop& loop, std::byte* const* operands) {
  HWY_DYNAMIC_DISPATCH(run_loop)(loop, operands);
}

}  // namespace brume::kernels
#endif
