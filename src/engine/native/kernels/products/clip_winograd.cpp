#include "engine/native/kernels/products/clip_winograd.h"

#include <hwy/cache_control.h>
#include <omp.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/native/kernels/products/clip_winograd.cpp"
#include <hwy/foreach_target.h>

#include "engine/native/kernels/products/winograd_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {
namespace {

using transforms::both_ways;
using transforms::Line;

using Square = std::array<Floats, kPoints>;  // one frame of a tile, transformed, for a vector of channels

template <class T>
HWY_NOINLINE HWY_FLATTEN void transform_pixels(const T* frame, const std::array<Index, kPoints>& pixels,
                                               Square& to) {
  both_ways<transforms::OfInput>(
      [&](Index y, Index x) { return pixels[6 * y + x] < 0 ? splat(0) : load(frame + pixels[6 * y + x]); },
      [&](Index y, Index x, Floats value) { to[6 * y + x] = value; });
}

template <class T, class Count>
HWY_NOINLINE HWY_FLATTEN void restore_pixels(const Square& from, Floats bias, T* frame,
                                             const std::array<Index, 16>& pixels, Count lanes) {
  both_ways<transforms::ToOutput>([&](Index y, Index x) { return from[6 * y + x]; },
                                  [&](Index y, Index x, Floats value) {
                                    if (pixels[4 * y + x] >= 0)
                                      store(hn::Add(value, bias), frame + pixels[4 * y + x], lanes);
                                  });
}

// Asks for the next tile's share of a row of pixels, a little for each vector of channels. The processor does
// not foresee so many streams.
template <class T>
HWY_INLINE void prefetch_next_tile(const T* row, Index channels, Index channel) {
  for (Index i = 0; i < 4 * kLanes; i += 64 / sizeof(T))
    __builtin_prefetch(row + 4 * (channels + channel) + i, 0, 2);
}

// Applies `transform` to the Count values of get(i), into put(i, value).
template <Index Count>
HWY_INLINE void along_time(const auto& transform, const auto& get, const auto& put) {
  Line<Count> line;
#pragma GCC unroll 6
  for (Index i = 0; i < Count; ++i) line[i] = get(i);
  const auto result = transform(line);
#pragma GCC unroll 6
  for (Index i = 0; i < std::ssize(result); ++i) put(i, result[i]);
}

template <class Time>
class Convolution {
 public:
  Convolution(const ClipWinogradForm& form, const ClipWinogradOperands& operands)
      : form_(form), in_(operands) {}

  void run() const {
#pragma omp for collapse(2) schedule(static)
    for (Index first = 0; first < outputs_; first += panel_)
      for (Index input = 0; input < inputs_; input += ClipWinogradForm::kChannelUnit)
        transform_kernel(input, {first, std::min(panel_, outputs_ - first)});
    const Index chunk = form_.chunk();
#pragma omp for schedule(dynamic)
    for (Index first = 0; first < form_.tiles(); first += chunk) {
      const Index count = std::min(chunk, form_.tiles() - first);
      for (Index row = 0; row < count; ++row) transform_tile(first + row, plane(1) + row * inputs_);
      for (Index point = 0; point < kAllPoints; ++point) multiply_point(point, count);
      for (Index row = 0; row < count; ++row) restore_tile(first + row, plane(0) + row * outputs_);
    }
  }

 private:
  static constexpr Index kAllPoints = Time::kPoints * kPoints;

  struct Place {
    Index clip, frame, tile;  // the first frame of the output, and the tile within it
  };

  [[nodiscard]] Place place_of(Index tile) const {
    const Index group = tile / tiles_in_frame_;
    return {group / groups_, group % groups_ * Time::kFrames, tile % tiles_in_frame_};
  }

  // Null for a frame of padding.
  [[nodiscard]] const std::byte* input_frame(Index clip, Index number) const {
    const Index earlier = form_.earlier_frames;
    if (number < 0 || number >= earlier + form_.input_frames) return nullptr;
    return number < earlier ? in_.earlier + (clip * earlier + number) * frame_bytes_
                            : in_.x + (clip * form_.input_frames + number - earlier) * frame_bytes_;
  }

  // A point's pixels are in the plane after its own, and its sums replace those of the point before it.
  [[nodiscard]] float* plane(Index number) const { return planes_ + number * plane_floats_; }

  // A point's weights lie panel after panel, each [inputs][its outputs].
  [[nodiscard]] float* kernel(Index point, Index first_output) const {
    return in_.workspace + point * kernel_floats_ + first_output * inputs_;
  }

  using Taps = std::array<Line<ClipWinogradForm::kChannelUnit>, 9 * Time::kTaps>;

  // Of some inputs, for one vector of outputs. Those past the last output are zeros.
  template <class T>
  void read_taps(Index first_input, Index first_output, Taps& taps) const {
    constexpr Index kUnit = ClipWinogradForm::kChannelUnit;
    const Index step = 9 * form_.kernel_frames * inputs_;
    const T* from = reinterpret_cast<const T*>(in_.weights) + first_output * step + first_input;
    const Index count = std::min(kLanes, form_.image.output.channels - first_output);
    std::array<T, kLanes * kUnit> block{};
    for (Index tap = 0; tap < std::ssize(taps); ++tap) {
      for (Index i = 0; i < count; ++i)
        std::copy_n(from + i * step + (9 * skipped_taps_ + tap) * inputs_, kUnit, &block[i * kUnit]);
      copy_panel(Matrix<T>{block.data(), 1, kUnit}, kUnit, kLanes, reinterpret_cast<float*>(&taps[tap]),
                 kLanes);
    }
  }

  HWY_FLATTEN void transform_kernel(Index first_input, Range out) const {
    std::array<Taps, kTileVectors> taps;
    for (Index i = 0; i < out.count; i += kLanes)
      with_float_type(form_.image.weight_type,
                      [&]<class T>(T) { read_taps<T>(first_input, out.first + i, taps[i / kLanes]); });
    std::array<Square, Time::kTaps> squares;
    const Index stride = kernel_floats_;
    float* to = kernel(0, out.first) + first_input * out.count;
    for (Index input = 0; input < ClipWinogradForm::kChannelUnit; ++input) {
      for (Index i = 0; i < out.count / kLanes; ++i, to += kLanes) {
        for (Index tap = 0; tap < Time::kTaps; ++tap)
          both_ways<transforms::OfKernel>(
              [&](Index y, Index x) { return taps[i][9 * tap + 3 * y + x][input]; },
              [&](Index y, Index x, Floats value) { squares[tap][6 * y + x] = value; });
        for (Index point = 0; point < kPoints; ++point)
          along_time<Time::kTaps>(
              Time::of_kernel, [&](Index tap) { return squares[tap][point]; },
              [&](Index time, Floats value) {
                hn::Stream(value, kFloats, to + (point * Time::kPoints + time) * stride);
              });
      }
    }
    hwy::FlushStream();  // for the other threads
  }

  // The planes are too large for the caches, so they are written past them.
  void transform_tile(Index number, float* to) const {
    const auto [clip, first_frame, tile] = place_of(number);
    const auto pixels = pixels_of<6>(form_.image, form_.image.input, tile);
    const Index stride = plane_floats_;
    std::array<Square, Time::kPoints> squares;
    for (Index channel = 0; channel < inputs_; channel += kLanes) {
      for (Index time = 0; time < Time::kPoints; ++time) {
        const std::byte* frame = input_frame(clip, first_frame + time + skipped_taps_ - form_.pad_front);
        if (frame == nullptr) {
          squares[time].fill(splat(0));
          continue;
        }
        with_float_type(form_.input_type, [&]<class T>(T) {
          const T* from = reinterpret_cast<const T*>(frame);
          for (Index y = 0; y < 6; ++y) prefetch_next_tile(from + pixels[6 * y + 2], inputs_, channel);
          transform_pixels(from + channel, pixels, squares[time]);
        });
      }
      for (Index point = 0; point < kPoints; ++point)
        along_time<Time::kPoints>(
            Time::of_input, [&](Index time) { return squares[time][point]; },
            [&](Index time, Floats value) {
              hn::Stream(value, kFloats, to + (point * Time::kPoints + time) * stride + channel);
            });
    }
  }

  void multiply_point(Index point, Index rows) const {
    const Index steps = ceil_div(outputs_, panel_) * ceil_div(rows, kTileRows);  // for each input
    Ahead<2> ahead{{kernel(point + 1, 0), plane(point + 2)},
                   {ceil_div(outputs_, steps), ceil_div(rows, steps)}};
    Range{0, outputs_}.in_pieces(panel_, [&](Range out) {
      multiply<float>({plane(point + 1), inputs_, 1, kernel(point, out.first), out.count,
                       plane(point) + out.first, outputs_, inputs_},
                      rows, out.count, ahead);
    });
  }

  void restore_tile(Index number, const float* from) const {
    const auto [clip, first_frame, tile] = place_of(number);
    const Images& images = form_.image.output;
    const auto pixels = pixels_of<4>(form_.image, images, tile);
    const Index stride = plane_floats_;
    std::array<Square, Time::kFrames> squares;
    for_vectors(images.channels, [&](Index channel, auto lanes) {
      for (Index point = 0; point < kPoints; ++point)
        along_time<Time::kPoints>(
            Time::to_output,
            [&](Index time) {
              const float* at = from + (point * Time::kPoints + time) * stride + channel;
              __builtin_prefetch(at + 32, 0, 2);
              return load(at);
            },
            [&](Index time, Floats value) { squares[time][point] = value; });
      const Floats bias = in_.bias ? load(in_.bias + channel, lanes) : splat(0);
      for (Index time = 0; time < std::min(Time::kFrames, form_.output_frames - first_frame); ++time) {
        const Index frame = clip * form_.output_frames + first_frame + time;
        const Index start = frame * images.height * images.width * images.channels;
        with_float_type(form_.output_type, [&]<class T>(T) {
          T* to = reinterpret_cast<T*>(in_.y) + start;
          for (Index y = 0; y < 4; ++y) prefetch_next_tile(to + pixels[4 * y], images.channels, channel);
          restore_pixels(squares[time], bias, to + channel, pixels, lanes);
        });
      }
    });
  }

  ClipWinogradForm form_;
  ClipWinogradOperands in_;
  Index inputs_ = form_.image.input.channels;
  Index outputs_ = form_.padded_outputs();
  Index panel_ = round_up(ceil_div(outputs_, ceil_div(outputs_, kPanel)), kLanes);
  Index skipped_taps_ = form_.kernel_frames - Time::kTaps;
  Index frame_bytes_ =
      form_.image.input.height * form_.image.input.width * inputs_ * size_of(form_.input_type);
  Index groups_ = form_.groups();
  Index tiles_in_frame_ = form_.tiles_in_frame();
  Index plane_floats_ = form_.plane_floats();
  Index kernel_floats_ = form_.kernel_floats();
  float* planes_ =
      in_.workspace + kAllPoints * kernel_floats_ + omp_get_thread_num() * (kAllPoints + 1) * plane_floats_;
};

void clip_winograd(const ClipWinogradForm& form, const ClipWinogradOperands& operands) {
  using namespace transforms;
#pragma omp parallel
  if (form.group() == 4)
    Convolution<FourFrames>(form, operands).run();
  else if (form.group() == 2)
    Convolution<TwoFrames>(form, operands).run();
  else if (form.taps() == 3)
    Convolution<OneFrame<3>>(form, operands).run();
  else
    Convolution<OneFrame<1>>(form, operands).run();
}

}  // namespace
}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brume::kernels {

// Before a clip's first frame, two of the taps meet only padding.
Index ClipWinogradForm::taps() const { return output_frames == 1 && pad_front == 2 ? 1 : kernel_frames; }

// Whichever takes the fewest products.
Index ClipWinogradForm::group() const {
  if (taps() == 1) return 1;
  return std::ranges::min({1, 2, 4}, {},
                          [&](Index frames) { return (frames + 2) * ceil_div(output_frames, frames); });
}

Index ClipWinogradForm::chunk() const {
  constexpr Index kLongest = 96;  // every task reads all the weights, which are too many for the caches
  return round_up(ceil_div(tiles(), round_up(ceil_div(tiles(), kLongest), threads)), 6);
}

// An odd number of cache lines, so that the planes spread over the cache's sets.
Index ClipWinogradForm::plane_floats() const {
  return round_up(chunk() * std::max(image.input.channels, padded_outputs()), 32) + 16;
}

HWY_EXPORT(clip_winograd);

void clip_winograd(const ClipWinogradForm& form, const ClipWinogradOperands& operands) {
  HWY_DYNAMIC_DISPATCH(clip_winograd)(form, operands);
}

}  // namespace brume::kernels
#endif
