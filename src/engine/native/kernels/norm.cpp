#include "engine/native/kernels/norm.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/native/kernels/norm.cpp"
#include <hwy/foreach_target.h>

#include "engine/native/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {
namespace {

// What both kinds of norm do to one vector of channels, given its statistics.
struct Affine {
  Floats normalized, scale, before_silu;
  bool has_silu;

  template <class Count>
  HWY_INLINE Affine(const NormForm& form, const NormOperands& in, Floats x, Floats mean,
                    Floats inverse_deviation, Index channel, Count lanes)
      : normalized(hn::Mul(hn::Sub(x, mean), inverse_deviation)),
        scale(load(in.scale + channel, lanes)),
        before_silu(hn::MulAdd(normalized, scale, load(in.shift + channel, lanes))),
        has_silu(form.op.silu) {}

  [[nodiscard]] HWY_INLINE Floats output() const { return has_silu ? silu(before_silu) : before_silu; }

  [[nodiscard]] HWY_INLINE Floats through_silu(Floats dy) const {
    return has_silu ? hn::Mul(dy, silu_slope(before_silu)) : dy;
  }

  // The means are over the group, of the gradient of `normalized`, and of that times `normalized`.
  [[nodiscard]] HWY_INLINE Floats input_gradient(Floats g, Floats inverse_deviation, Floats mean,
                                                 Floats weighted_mean) const {
    return hn::Mul(hn::NegMulAdd(normalized, weighted_mean, hn::MulSub(g, scale, mean)), inverse_deviation);
  }
};

template <class Count>
HWY_INLINE void add_to(float* total, Floats value, Count lanes) {
  store(hn::Add(load(total, lanes), value), total, lanes);
}

// The inner loops work on a copy of this, which their stores cannot alias.
template <class T>
struct Norm {
  NormForm form;
  NormOperands in;
  const T* x = reinterpret_cast<const T*>(in.x);
  Index channels = form.sizes.channels;
  Index blocks = form.blocks();

  struct Block {
    Index sample, first_row, end_row;
    float* sums;  // [2, channels]
  };

  [[nodiscard]] Block block(Index number) const {
    const Index rows = form.by_row() ? form.sizes.samples : form.sizes.positions;
    const Index sample = form.by_row() ? 0 : number / form.blocks_per_sample();
    const Index first = (number - sample * form.blocks_per_sample()) * NormForm::kBlockRows;
    return {sample, sample * rows + first, sample * rows + std::min(first + NormForm::kBlockRows, rows),
            in.workspace + number * 2 * channels};
  }

  // A group's mean, inverse deviation and the two means of its gradient, repeated for each of its channels.
  [[nodiscard]] float* coefficients(Index sample, int which) const {
    return in.workspace + (2 * blocks + 4 * sample + which) * channels;
  }

  template <class Body>
  void for_blocks(const Body& body) const {
#pragma omp for schedule(static)
    for (Index number = 0; number < blocks; ++number) body(block(number));
  }

  // Calls body(group, mean_of, spread), then spreads the group's statistics over its channels.
  // mean_of(term) averages term(first sum, second sum, rows, channel) over its blocks and channels, and
  // spread(which, value) sets a coefficient.
  template <class Body>
  void for_groups(const Body& body) const {
    const Index width = channels / form.op.groups;
#pragma omp for schedule(static)
    for (Index group = 0; group < form.sizes.samples * form.op.groups; ++group) {
      const Index sample = group / form.op.groups;
      const Index first = group % form.op.groups * width;
      const auto mean_of = [&](const auto& term) {
        double total = 0;
        for (Index i = 0; i < form.blocks_per_sample(); ++i) {
          const Block part = block(sample * form.blocks_per_sample() + i);
          for (Index c = first; c < first + width; ++c)
            total += term(part.sums[c], part.sums[channels + c],
                          static_cast<double>(part.end_row - part.first_row), c);
        }
        return total / static_cast<double>(width * form.sizes.positions);
      };
      const auto spread = [&](int which, double value) {
        std::fill_n(coefficients(sample, which) + first, width, static_cast<float>(value));
      };
      body(group, mean_of, spread);
      spread(0, in.mean[group]);
      spread(1, in.inverse_deviation[group]);
    }
  }

  template <class Count>
  [[nodiscard]] HWY_INLINE Affine in_group(Index sample, Index row, Index c, Count lanes) const {
    return {form,
            in,
            load(x + row * channels + c, lanes),
            load(coefficients(sample, 0) + c, lanes),
            load(coefficients(sample, 1) + c, lanes),
            c,
            lanes};
  }

  template <class Count>
  [[nodiscard]] HWY_INLINE Affine in_row(Index row, Index c, Count lanes) const {
    return {form,
            in,
            load(x + row * channels + c, lanes),
            splat(in.mean[row]),
            splat(in.inverse_deviation[row]),
            c,
            lanes};
  }

  // Each block's mean and summed squared deviation of every channel. Both passes are over rows that are in
  // the cache, and no variance is the difference of two large sums.
  HWY_FLATTEN void measure(this const Norm self, const Block& block) {
    const Floats share = splat(1 / static_cast<float>(block.end_row - block.first_row));
    for_vectors(self.channels, [&](Index c, auto lanes) {
      const auto at = [&](Index row) { return load(self.x + row * self.channels + c, lanes); };
      Floats mean = splat(0);
      Floats squares = splat(0);
      for (Index row = block.first_row; row < block.end_row; ++row) mean = hn::Add(mean, at(row));
      mean = hn::Mul(mean, share);
      for (Index row = block.first_row; row < block.end_row; ++row)
        squares = hn::MulAdd(hn::Sub(at(row), mean), hn::Sub(at(row), mean), squares);
      store(mean, block.sums + c, lanes);
      store(squares, block.sums + self.channels + c, lanes);
    });
  }

  HWY_FLATTEN void normalize_groups(this const Norm self, const Block& block, T* y) {
    for (Index row = block.first_row; row < block.end_row; ++row) {
      for_vectors(self.channels, [&](Index c, auto lanes) {
        store(self.in_group(block.sample, row, c, lanes).output(), y + row * self.channels + c, lanes);
      });
    }
  }

  HWY_FLATTEN void normalize_rows(this const Norm self, const Block& block, T* y) {
    const Index channels = self.channels;
    for (Index row = block.first_row; row < block.end_row; ++row) {
      Floats total = splat(0);
      Floats squares = splat(0);
      for_vectors(channels, [&](Index c, auto lanes) {
        total = hn::Add(total, load(self.x + row * channels + c, lanes));
      });
      const float mean = self.in.mean[row] =
          self.form.op.centred ? hn::ReduceSum(kFloats, total) / static_cast<float>(channels) : 0;
      for_vectors(channels, [&](Index c, auto lanes) {
        const Floats centred = hn::Sub(load(self.x + row * channels + c, lanes), splat(mean));
        squares = hn::MulAdd(hn::IfThenElseZero(hn::FirstN(kFloats, lanes), centred), centred, squares);
      });
      self.in.inverse_deviation[row] =
          1 /
          std::sqrt(hn::ReduceSum(kFloats, squares) / static_cast<float>(channels) + self.form.op.epsilon);
      for_vectors(channels, [&](Index c, auto lanes) {
        store(self.in_row(row, c, lanes).output(), y + row * channels + c, lanes);
      });
    }
  }

  void forward(T* y) const {
    if (form.by_row()) {
      for_blocks([&](const Block& block) { normalize_rows(block, y); });
      return;
    }
    for_blocks([&](const Block& block) { measure(block); });
    for_groups([&](Index group, const auto& mean_of, const auto& /*spread*/) {
      const double mean = mean_of([](double own, double, double rows, Index) { return own * rows; });
      const double variance = mean_of([&](double own, double squares, double rows, Index) {
        return squares + rows * (own - mean) * (own - mean);
      });
      in.mean[group] = static_cast<float>(mean);
      in.inverse_deviation[group] = static_cast<float>(1 / std::sqrt(variance + form.op.epsilon));
    });
    for_blocks([&](const Block& block) { normalize_groups(block, y); });
  }

  // Adds a vector's gradient to the block's sums, and returns it as it is before the SiLU.
  template <class Count>
  HWY_INLINE Floats gather_gradient(const Affine& affine, const T* dy, float* sums, Count lanes) const {
    const Floats g = affine.through_silu(load(dy, lanes));
    add_to(sums, hn::Mul(g, affine.normalized), lanes);
    add_to(sums + channels, g, lanes);
    return g;
  }

  HWY_FLATTEN void undo_rows(this const Norm self, const Block& block, const T* dy, T* dx) {
    const Index channels = self.channels;
    std::fill_n(block.sums, 2 * channels, 0.0F);
    for (Index row = block.first_row; row < block.end_row; ++row) {
      Floats plain = splat(0);
      Floats weighted = splat(0);
      for_vectors(channels, [&](Index c, auto lanes) {
        const Affine affine = self.in_row(row, c, lanes);
        const Floats g = hn::Mul(self.gather_gradient(affine, dy + row * channels + c, block.sums + c, lanes),
                                 affine.scale);
        plain = hn::Add(plain, g);
        weighted = hn::MulAdd(g, affine.normalized, weighted);
      });
      if (!self.form.op.centred) plain = splat(0);
      for (Floats* total : {&plain, &weighted})
        *total = splat(hn::ReduceSum(kFloats, *total) / static_cast<float>(channels));
      for_vectors(channels, [&](Index c, auto lanes) {
        const Affine affine = self.in_row(row, c, lanes);
        const Floats g = affine.through_silu(load(dy + row * channels + c, lanes));
        store(affine.input_gradient(g, splat(self.in.inverse_deviation[row]), plain, weighted),
              dx + row * channels + c, lanes);
      });
    }
  }

  HWY_FLATTEN void sum_gradients(this const Norm self, const Block& block, const T* dy) {
    std::fill_n(block.sums, 2 * self.channels, 0.0F);
    for (Index row = block.first_row; row < block.end_row; ++row) {
      for_vectors(self.channels, [&](Index c, auto lanes) {
        self.gather_gradient(self.in_group(block.sample, row, c, lanes), dy + row * self.channels + c,
                             block.sums + c, lanes);
      });
    }
  }

  HWY_FLATTEN void undo_groups(this const Norm self, const Block& block, const T* dy, T* dx) {
    for (Index row = block.first_row; row < block.end_row; ++row) {
      for_vectors(self.channels, [&](Index c, auto lanes) {
        const auto coefficient = [&](int which) {
          return load(self.coefficients(block.sample, which) + c, lanes);
        };
        const Affine affine = self.in_group(block.sample, row, c, lanes);
        const Floats g = affine.through_silu(load(dy + row * self.channels + c, lanes));
        store(affine.input_gradient(g, coefficient(1), coefficient(2), coefficient(3)),
              dx + row * self.channels + c, lanes);
      });
    }
  }

  void backward(const T* dy, T* dx) const {
    if (form.by_row()) {
      for_blocks([&](const Block& block) { undo_rows(block, dy, dx); });
      return;
    }
    for_groups([](Index, const auto&, const auto&) {});
    for_blocks([&](const Block& block) { sum_gradients(block, dy); });
    for_groups([&](Index, const auto& mean_of, const auto& spread) {
      spread(2, mean_of([&](double, double plain, double, Index c) { return plain * in.scale[c]; }));
      spread(3, mean_of([&](double weighted, double, double, Index c) { return weighted * in.scale[c]; }));
    });
    for_blocks([&](const Block& block) { undo_groups(block, dy, dx); });
  }
};

bool is_large(const NormSizes& sizes) {
  return sizes.samples * sizes.positions * sizes.channels >= kParallelFrom;
}

void norm(const NormForm& form, const NormOperands& operands, std::byte* y) {
#pragma omp parallel if (is_large(form.sizes))
  with_float_type(form.dtype, [&]<class T>(T) { Norm<T>{form, operands}.forward(reinterpret_cast<T*>(y)); });
}

void norm_gradient(const NormForm& form, const NormOperands& operands, const std::byte* dy, std::byte* dx) {
#pragma omp parallel if (is_large(form.sizes))
  with_float_type(form.dtype, [&]<class T>(T) {
    Norm<T>{form, operands}.backward(reinterpret_cast<const T*>(dy), reinterpret_cast<T*>(dx));
  });
}

}  // namespace
}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brume::kernels {

HWY_EXPORT(norm);
HWY_EXPORT(norm_gradient);

void norm(const NormForm& form, const NormOperands& operands, std::byte* y) {
  HWY_DYNAMIC_DISPATCH(norm)(form, operands, y);
}

void norm_gradient(const NormForm& form, const NormOperands& operands, const std::byte* dy, std::byte* dx) {
  HWY_DYNAMIC_DISPATCH(norm_gradient)(form, operands, dy, dx);
}

}  // namespace brume::kernels
#endif
