#include "engine/native/kernels/products/winograd.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/native/kernels/products/winograd.cpp"
#include <hwy/foreach_target.h>

#include "engine/native/kernels/products/winograd_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {
namespace {

using transforms::both_ways;

constexpr Index kDepth = 64;                                                // input channels at a time
constexpr Index kChannelPanel = std::max<Index>(32, kTileVectors* kLanes);  // channels across the lanes
constexpr Index kGradientRows =
    3 * std::max<Index>(kLanes, 8);  // output channels of the weights' gradient at a time

// A [rows][width] matrix for each of the 36 points. An odd number of cache lines lies between them.
struct Planes {
  float* start;
  Index width;
  Index stride;

  Planes(float*& free, Index rows, Index columns, Index blocks = 1)
      : start(free), width(columns), stride(round_up(rows * columns, 32) + 16) {
    free += blocks * kPoints * stride;
  }

  [[nodiscard]] float* at(Index point, Index row = 0) const { return start + point * stride + row * width; }

  // Of several that lie one after another, each for `width` channels.
  [[nodiscard]] Planes block_of(Index channel) const {
    Planes block = *this;
    block.start += channel / width * kPoints * stride;
    return block;
  }
};

// One thread's workspace, which starts with the transformed input of a chunk.
struct Worker {
  float* workspace;
  Index chunk = -1;
};

// Calls body(worker, group, channels) for each range of the output's channels in each group. A thread keeps
// to one group, so as to transform its input once. With none left, it helps with those that are unfinished.
template <class Body>
void share_out(const WinogradForm& form, Index groups, Index width, float* workspace, const Body& body) {
  const Index threads = omp_get_max_threads();
  const Index channels = form.output.channels;
  if (groups * ceil_div(channels, width) < threads)
    width = round_up(ceil_div(channels, ceil_div(threads, groups)), WinogradForm::kChannelUnit);
  std::vector<std::atomic<Index>> taken(groups);
#pragma omp parallel
  {
    Worker worker{workspace + omp_get_thread_num() * form.workspace()};
    const auto work_on = [&](Index group) {
      for (Index first = 0; (first = taken[group].fetch_add(width)) < channels;)
        body(worker, group, Range{first, std::min(width, channels - first)});
    };
#pragma omp for schedule(dynamic) nowait
    for (Index group = 0; group < groups; ++group) work_on(group);
    const Index latest = std::min(groups, threads);
    for (Index i = 0; i < latest; ++i) work_on(groups - 1 - (omp_get_thread_num() + i) % latest);
  }
}

Range chunk_of(const WinogradForm& form, Index number) {
  return {number * form.chunk, std::min(form.chunk, form.tiles - number * form.chunk)};
}

// The planes get a row for each tile.
template <class Transform>
HWY_FLATTEN void transform_tiles(const WinogradForm& form, const Images& images, const float* values,
                                 Range tiles, Range channels, const Planes planes) {
  constexpr Index kSide = Transform::kFrom;
  for (Index tile = 0; tile < tiles.count; ++tile) {
    const auto pixels = pixels_of<kSide>(form, images, tiles.first + tile);
    Range{0, channels.count}.in_pieces(planes.width, [&](Range piece) {
      const Planes block = planes.block_of(piece.first);
      for (Index i = 0; i < piece.count; i += kLanes) {
        const float* from = values + channels.first + piece.first + i;
        both_ways<Transform>(
            [&](Index y, Index x) {
              return pixels[y * kSide + x] < 0 ? splat(0) : load(from + pixels[y * kSide + x]);
            },
            [&](Index y, Index x, Floats value) { store(value, block.at(6 * y + x, tile) + i); });
      }
    });
  }
}

// One of the kernel's nine [this pass's input channels, its output channels].
template <class T>
Matrix<T> tap_of(const WinogradForm& form, const T* weights, Index tap) {
  if (form.adjoint) return {weights + (8 - tap) * form.output.channels, 9 * form.output.channels, 1};
  return {weights + tap * form.input.channels, 1, 9 * form.input.channels};
}

// The taps are first copied into the planes that end up holding their corner of the result.
template <class T>
HWY_FLATTEN void transform_kernel(const WinogradForm& form, const T* weights, Range in, Range out,
                                  const Planes planes) {
  for (Index tap = 0; tap < 9; ++tap)
    copy_panel(tap_of(form, weights, tap).from(in.first, out.first), in.count, out.count, planes.at(tap),
               planes.width);
  for (Index row = 0; row < in.count; ++row) {
    for (Index i = 0; i < out.count; i += kLanes) {
      both_ways<transforms::OfKernel>(
          [&](Index y, Index x) { return load(planes.at(3 * y + x, row) + i); },
          [&](Index y, Index x, Floats value) { store(value, planes.at(6 * y + x, row) + i); });
    }
  }
}

HWY_FLATTEN void write_tiles(const WinogradForm& form, const Planes sums, Range tiles, Range out,
                             const float* bias, float* result) {
  for (Index tile = 0; tile < tiles.count; ++tile) {
    const auto pixels = pixels_of<4>(form, form.output, tiles.first + tile);
    for (Index i = 0; i < out.count; i += kLanes) {
      const Floats shift = bias ? load(bias + out.first + i) : splat(0);
      both_ways<transforms::ToOutput>([&](Index y, Index x) { return load(sums.at(6 * y + x, tile) + i); },
                                      [&](Index y, Index x, Floats value) {
                                        if (pixels[4 * y + x] >= 0)
                                          store(hn::Add(value, shift),
                                                result + pixels[4 * y + x] + out.first + i);
                                      });
    }
  }
}

template <class T>
void convolve(const WinogradForm& form, Worker& worker, Index chunk, Range outputs, const float* x,
              const T* weights, const float* bias, float* y) {
  float* free = worker.workspace;
  const Range tiles = chunk_of(form, chunk);
  const Range inputs{0, form.input.channels};
  const Index depth = std::min(kDepth, inputs.count);
  const Planes pixels(free, tiles.count, depth, ceil_div(inputs.count, depth));
  const Planes kernel(free, depth, std::min(kChannelPanel, outputs.count));
  const Planes sums(free, tiles.count, kernel.width);
  if (std::exchange(worker.chunk, chunk) != chunk)
    transform_tiles<transforms::OfInput>(form, form.input, x, tiles, inputs, pixels);
  outputs.in_pieces(kChannelPanel, [&](Range out) {
    inputs.in_pieces(depth, [&](Range in) {
      transform_kernel(form, weights, in, out, kernel);
      const Index next = in.first + in.count;
      for (Index point = 0; point < kPoints; ++point) {
        if (next < inputs.count)
          prefetch_share(tap_of(form, weights, point / 4).from(next, out.first),
                         std::min(depth, inputs.count - next), out.count, point % 4, 4);
        multiply<float>({pixels.block_of(in.first).at(point), depth, 1, kernel.at(point), kernel.width,
                         sums.at(point), sums.width, in.count, in.first > 0},
                        tiles.count, out.count);
      }
    });
    write_tiles(form, sums, tiles, out, bias, y);
  });
}

template <class T>
HWY_FLATTEN void write_kernel(const Planes sums, Index channels, Range out, Range in, bool accumulate,
                              T* gradient) {
  for (Index row = 0; row < out.count; ++row) {
    for (Index i = 0; i < in.count; i += kLanes) {
      both_ways<transforms::ToKernelGradient>(
          [&](Index y, Index x) { return load(sums.at(6 * y + x, row) + i); },
          [&](Index y, Index x, Floats value) {
            T* to = gradient + ((out.first + row) * 9 + 3 * y + x) * channels + in.first + i;
            store(accumulate ? hn::Add(value, load(to)) : value, to);
          });
    }
  }
}

template <class T>
void correlate(const WinogradForm& form, Worker& worker, Index part, Range outputs, const float* x,
               const float* dy, T* gradient) {
  float* free = worker.workspace;
  const Range inputs{0, form.input.channels};
  const Index panel = std::min(kChannelPanel, inputs.count);
  const Planes pixels(free, form.chunk, panel, ceil_div(inputs.count, panel));
  const Planes slopes(free, form.chunk, kGradientRows);
  const Planes sums(free, kGradientRows, panel);
  gradient += part * form.output.channels * 9 * inputs.count;
  for (Index chunk = part; chunk < form.chunks; chunk += form.parts) {
    const Range tiles = chunk_of(form, chunk);
    if (std::exchange(worker.chunk, chunk) != chunk)
      transform_tiles<transforms::OfInput>(form, form.input, x, tiles, inputs, pixels);
    outputs.in_pieces(kGradientRows, [&](Range out) {
      transform_tiles<transforms::OfOutputGradient>(form, form.output, dy, tiles, out, slopes);
      inputs.in_pieces(panel, [&](Range in) {
        const Matrix<T> destination{gradient + out.first * 9 * inputs.count + in.first, inputs.count, 1};
        for (Index point = 0; point < kPoints; ++point) {
          prefetch_share(destination, 9 * out.count, in.count, point, kPoints);
          multiply<float>({slopes.at(point), 1, slopes.width, pixels.block_of(in.first).at(point), panel,
                           sums.at(point), panel, tiles.count},
                          out.count, in.count);
        }
        write_kernel(sums, inputs.count, out, in, chunk != part, gradient);
      });
    });
  }
}

void winograd(const WinogradForm& form, const float* x, const std::byte* weights, const float* bias, float* y,
              float* workspace) {
  share_out(form, form.chunks, kChannelPanel, workspace, [&](Worker& worker, Index chunk, Range outputs) {
    with_float_type(form.weight_type, [&]<class T>(T) {
      convolve(form, worker, chunk, outputs, x, reinterpret_cast<const T*>(weights), bias, y);
    });
  });
}

void winograd_weight_gradient(const WinogradForm& form, const float* x, const float* dy, std::byte* gradient,
                              float* workspace) {
  // A part of several chunks transforms them again for each range.
  const Index width = form.chunks == form.parts ? kGradientRows : form.output.channels;
  share_out(form, form.parts, width, workspace, [&](Worker& worker, Index part, Range outputs) {
    with_float_type(form.weight_type, [&]<class T>(T) {
      correlate(form, worker, part, outputs, x, dy, reinterpret_cast<T*>(gradient));
    });
  });
}

}  // namespace
}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brume::kernels {

// A longer chunk spreads the cost of transforming the weights, and a shorter one keeps narrow layers in the
// cache. Threads share the chunks if there are enough, and otherwise the channels.
void WinogradForm::divide(Index threads, bool for_weights) {
  constexpr Index kLargestPartialSums = Index{1} << 24;
  const Index longest = input.channels >= 128 ? 132 : 48;
  tiles = output.batch * ceil_div(output.height, 4) * ceil_div(output.width, 4);
  chunks = ceil_div(tiles, longest);
  const bool by_chunks =
      chunks >= threads &&
      (!for_weights || threads * 9 * input.channels * output.channels <= kLargestPartialSums);
  chunk = std::min(round_up(ceil_div(tiles, by_chunks ? round_up(chunks, threads) : chunks), 2), tiles);
  chunks = ceil_div(tiles, chunk);
  if (by_chunks && for_weights) parts = std::min(threads, chunks);
}

// A bound for both passes: the transformed input, and two more sets of planes, none over 64 wide.
Index WinogradForm::workspace() const {
  const Index blocks = ceil_div(input.channels, 64);
  return 36 * ((blocks + 1) * 64 * (chunk + 2) + 64 * 66);
}

HWY_EXPORT(winograd);
HWY_EXPORT(winograd_weight_gradient);

void winograd(const WinogradForm& form, const float* x, const std::byte* weights, const float* bias, float* y,
              float* workspace) {
  HWY_DYNAMIC_DISPATCH(winograd)(form, x, weights, bias, y, workspace);
}

void winograd_weight_gradient(const WinogradForm& form, const float* x, const float* dy, std::byte* gradient,
                              float* workspace) {
  HWY_DYNAMIC_DISPATCH(winograd_weight_gradient)(form, x, dy, gradient, workspace);
}

}  // namespace brume::kernels
#endif
