#include "engine/native/kernels/products/attention.h"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/native/kernels/products/attention.cpp"
#include <hwy/foreach_target.h>

#include "engine/native/kernels/products/tile_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brume::kernels::HWY_NAMESPACE {
namespace {

// A tile of scores has a block of tokens across the lanes, and up to kSpan of the other tokens down its rows.
// So the softmax needs no sums across lanes, and heads of any width fill the vectors.
constexpr Index kBlock = kAttentionBlock;
constexpr Index kSpan = 48;
constexpr Index kStride = kBlock + 16;  // a power of two would use few of the cache's sets
constexpr float kMasked = -std::numeric_limits<float>::infinity();

// One head's [tokens, width] within [batch, tokens, heads, width].
template <class T>
struct Rows {
  T* start;
  Index stride;

  [[nodiscard]] T* operator[](Index token) const { return start + token * stride; }
  [[nodiscard]] Rows from(Index token) const { return {(*this)[token], stride}; }
};

// One task: a share of the blocks of one head.
template <class T>
class Head {
 public:
  Head(const AttentionForm& form, const AttentionOperands& in, Index task)
      : form_(form),
        in_(in),
        part_(task % form.parts),
        head_(task / form.parts),
        keys_(in.lengths ? std::clamp<Index>(in.lengths[head_ / form.heads], 1, form.keys) : form.keys),
        free_(in.workspace + omp_get_thread_num() * attention_workspace(form)) {}

  void forward(std::byte* y, float* log_sums) {
    const float* k = by_width(rows(in_.k, form_.keys), keys_);
    const float* v = by_tokens(rows(in_.v, form_.keys), keys_);
    float* q = take(width_units_ * kStride);
    float* sums = take(width_ * kStride);
    float* scores = take(kSpan * kStride);
    for (Index first = part_ * kBlock; first < form_.queries; first += form_.parts * kBlock) {
      const Index count = std::min(kBlock, form_.queries - first);
      const Index end = form_.causal ? std::min(keys_, first + count) : keys_;
      transpose_in(rows(in_.q, form_.queries).from(first), count, q);
      std::fill_n(sums, width_ * kStride, 0.0F);
      Softmax softmax;
      for (Index key = 0; key < end; key += kSpan) {
        const Index span = std::min(kSpan, end - key);
        multiply<T>({k + key * width_units_, width_units_, 1, q, kStride, scores, kStride, width_units_},
                    span, count);
        adjust(scores, {first, count, 1}, {key, span, kStride});
        absorb(softmax, scores, span, count, sums);
        add_weighted(v, key, span, scores, count, sums);
      }
      std::array<float, kBlock> factors{};
      for (Index i = 0; i < count; ++i) {
        log_sums[head_ * form_.queries + first + i] = softmax.largest[i] + std::log(softmax.total[i]);
        factors[i] = 1 / softmax.total[i];
      }
      transpose_out(sums, factors, count, rows<T>(y, form_.queries).from(first));
    }
  }

  void backward(const AttentionGradients& io) {
    const Index queries = form_.queries;
    const float* q = by_width(rows(in_.q, queries), queries);
    const float* dy = by_width(rows(io.dy, queries), queries);
    const float* q_down = by_tokens(rows(in_.q, queries), queries, q);
    const float* dy_down = by_tokens(rows(io.dy, queries), queries, dy);
    const float* log_sums = io.log_sums + head_ * queries;
    const float* centres = dot_products(rows(io.y, queries), rows(io.dy, queries));
    float* dq = take(queries * padded_);
    std::fill_n(dq, queries * padded_, 0.0F);
    const auto [k, v, dk, dv] = std::array{take(width_ * kStride), take(width_ * kStride),
                                           take(width_ * kStride), take(width_ * kStride)};
    const auto [scores, slopes, across] =
        std::array{take(kSpan * kStride), take(kSpan * kStride), take(kSpan * kStride)};
    float* const block_start = free_;

    for (Index first = part_ * kBlock; first < form_.keys; first += form_.parts * kBlock) {
      const Index count = std::clamp<Index>(keys_ - first, 0, kBlock);
      free_ = block_start;
      const float* k_down = by_tokens(rows(in_.k, form_.keys).from(first), count);
      transpose_in(rows(in_.k, form_.keys).from(first), count, k);
      transpose_in(rows(in_.v, form_.keys).from(first), count, v);
      for (float* sums : {dk, dv}) std::fill_n(sums, width_ * kStride, 0.0F);
      for (Index query = form_.causal ? first : 0; query < queries && count > 0; query += kSpan) {
        const Index span = std::min(kSpan, queries - query);
        multiply<T>({q + query * width_units_, width_units_, 1, k, kStride, scores, kStride, width_units_},
                    span, count);
        multiply<T>({dy + query * width_units_, width_units_, 1, v, kStride, slopes, kStride, width_units_},
                    span, count);
        adjust(scores, {query, span, kStride}, {first, count, 1});
        differentiate(scores, slopes, across, log_sums + query, centres + query, span, count);
        add_weighted(dy_down, query, span, scores, count, dv);
        add_weighted(q_down, query, span, slopes, count, dk);
        multiply<T>({kPairs ? across : slopes, kStride, 1, k_down, padded_, dq + query * padded_, padded_,
                     units(count), true},
                    span, width_);
      }
      std::array<float, kBlock> factors{};
      const Index stored = std::min(kBlock, form_.keys - first);
      std::fill_n(factors.begin(), count, 1.0F);
      transpose_out(dv, factors, stored, rows<T>(io.dv, form_.keys).from(first));
      std::fill_n(factors.begin(), count, form_.scale);
      transpose_out(dk, factors, stored, rows<T>(io.dk, form_.keys).from(first));
    }
    if (form_.parts == 1)
      write_scaled(dq, rows<T>(io.dq, queries));
    else
      write_scaled(dq, rows<float>(io.dq, queries).from(part_ * form_.batch * queries));
  }

 private:
  static constexpr bool kPairs = kPerUnit<T> == 2;

  struct Range {
    Index first, count, stride;
  };

  // For each query, the largest score so far, and the sum of exp(score - largest).
  struct Softmax {
    std::array<float, kBlock> largest;
    std::array<float, kBlock> total{};
    Softmax() { largest.fill(std::numeric_limits<float>::lowest()); }
  };

  static Index units(Index count) { return ceil_div(count, kPerUnit<T>); }

  float* take(Index floats) { return std::exchange(free_, free_ + round_up(floats, 16)); }

  template <class Element = const T, class Byte>
  Rows<Element> rows(Byte* tensor, Index tokens) const {
    const Index offset = (head_ / form_.heads * tokens * form_.heads + head_ % form_.heads) * width_;
    return {reinterpret_cast<Element*>(tensor) + offset, form_.heads * width_};
  }

  // A copy as [tokens][units of the width].
  const float* by_width(Rows<const T> from, Index tokens) {
    float* to = take(tokens * width_units_);
    for (Index token = 0; token < tokens; ++token) {
      to[(token + 1) * width_units_ - 1] = 0;
      std::memcpy(to + token * width_units_, from[token], width_ * sizeof(T));
    }
    return to;
  }

  // A copy as [units of tokens][padded width]. For floats, a copy `by_width` may be just that.
  const float* by_tokens(Rows<const T> from, Index tokens, const float* by_width = nullptr) {
    if (by_width && !kPairs && padded_ == width_) return by_width;
    float* to = take(units(tokens) * padded_);
    for (Index token = 0; token < tokens; token += kPerUnit<T>) {
      for_vectors(width_, [&](Index i, auto lanes) {
        const Floats next = kPairs && token + 1 < tokens ? load(from[token + 1] + i, lanes) : splat(0);
        store(units_of<T>(load(from[token] + i, lanes), next), to + token / kPerUnit<T> * padded_ + i);
      });
    }
    return to;
  }

  // Copies tokens into the lanes: [units of the width][kStride], with zeros up to a whole vector.
  void transpose_in(Rows<const T> from, Index count, float* to) const {
    const Index whole = width_ / kPerUnit<T>;
    for (Index unit = 0; unit < width_units_; ++unit) {
      float* row = to + unit * kStride;
      if (count > 0) store(splat(0), row + (count - 1) / kLanes * kLanes);
      for (Index token = 0; token < count; ++token) {
        const T* source = from[token] + unit * kPerUnit<T>;
        if (unit < whole)
          std::memcpy(row + token, source, sizeof(float));
        else
          row[token] =
              std::bit_cast<float>(std::bit_cast<std::uint32_t>(hwy::ConvertScalarTo<float>(*source)) >> 16U);
      }
    }
  }

  // The other way, from [width][kStride] floats. A token whose factor is zero gets zeros.
  void transpose_out(const float* from, const std::array<float, kBlock>& factors, Index count,
                     Rows<T> to) const {
    const auto down = hn::Mul(hn::Iota(kInts, 0), hn::Set(kInts, kStride));
    for (Index token = 0; token < count; ++token) {
      for_vectors(width_, [&](Index i, auto lanes) {
        const Floats values =
            hn::GatherIndexN(kFloats, from + i * kStride + token, down, factors[token] == 0 ? 0 : lanes);
        store(hn::Mul(values, splat(factors[token])), to[token] + i, lanes);
      });
    }
  }

  template <class Element>
  void write_scaled(const float* dq, Rows<Element> to) const {
    for (Index query = 0; query < form_.queries; ++query) {
      for_vectors(width_, [&](Index i, auto lanes) {
        store(hn::Mul(load(dq + query * padded_ + i), splat(form_.scale)), to[query] + i, lanes);
      });
    }
  }

  const float* dot_products(Rows<const T> a, Rows<const T> b) {
    float* products = take(form_.queries);
    for (Index query = 0; query < form_.queries; ++query) {
      Floats total = splat(0);
      for_vectors(width_, [&](Index i, auto lanes) {
        total = hn::MulAdd(load(a[query] + i, lanes), load(b[query] + i, lanes), total);
      });
      products[query] = hn::ReduceSum(kFloats, total);
    }
    return products;
  }

  // sums[width][lane] += the rows from `first` on of `down`, weighted by the tile's.
  void add_weighted(const float* down, Index first, Index span, const float* tile, Index count,
                    float* sums) const {
    multiply<T>(
        {down + first / kPerUnit<T> * padded_, 1, padded_, tile, kStride, sums, kStride, units(span), true},
        width_, count);
  }

  // Applies the bias and the causal mask to scores that are not scaled yet.
  // NOLINTNEXTLINE(readability-non-const-parameter): they are written through a reference
  void adjust(float* scores, Range queries, Range keys) const {
    const bool masks = form_.causal && keys.first + keys.count - 1 > queries.first;
    if (!masks && in_.bias == nullptr) return;
    const Index bias_row = (form_.shared_bias ? head_ % form_.heads : head_) * form_.queries + queries.first;
    for (Index i = 0; i < queries.count; ++i) {
      for (Index j = 0; j < keys.count; ++j) {
        float& score = scores[i * queries.stride + j * keys.stride];
        if (in_.bias) score += in_.bias[(bias_row + i) * form_.keys + keys.first + j] / form_.scale;
        if (masks && keys.first + j > queries.first + i) score = kMasked;
      }
    }
  }

  // exp(scale * score - base), which is at most 1.
  HWY_INLINE static Floats weight_of(Floats score, Floats scale, Floats base) {
    return exp2(
        hn::Mul(hn::Min(splat(0), hn::MulSub(score, scale, base)), splat(std::numbers::log2e_v<float>)));
  }

  // Replaces a tile of scores by its weights, as units of keys, and rescales the sums so far to match.
  HWY_FLATTEN void absorb(Softmax& softmax, float* scores, Index span, Index count, float* sums) const {
    const Floats scale = splat(form_.scale);
    const Index width = width_;
    for (Index lane = 0; lane < count; lane += kLanes) {
      const auto score = [&](Index key) { return load(scores + key * kStride + lane); };
      const Floats before = load(&softmax.largest[lane]);
      Floats largest = score(0);
      for (Index key = 1; key < span; ++key) largest = hn::Max(largest, score(key));
      largest = hn::Max(hn::Mul(largest, scale), before);
      const Floats shrink = weight_of(before, splat(1), largest);
      Floats total =
          splat(0);  // of this tile alone: in one long sum, the equal weights of padding round one way
      for (Index key = 0; key < span; key += kPerUnit<T>) {
        const Floats first = weight_of(score(key), scale, largest);
        const Floats second = kPairs && key + 1 < span ? weight_of(score(key + 1), scale, largest) : splat(0);
        total = hn::Add(total, kPairs ? hn::Add(first, second) : first);
        store(units_of<T>(first, second), scores + key / kPerUnit<T> * kStride + lane);
      }
      store(largest, &softmax.largest[lane]);
      store(hn::MulAdd(load(&softmax.total[lane]), shrink, total), &softmax.total[lane]);
      if (hn::AllTrue(kFloats, hn::Eq(before, largest))) continue;
      for (Index i = 0; i < width; ++i)
        store(hn::Mul(load(sums + i * kStride + lane), shrink), sums + i * kStride + lane);
    }
  }

  // Replaces scores by weights, and the weights' gradients in `slopes` by the scores', both as units of
  // queries. For pairs, `across` gets the latter as units of keys.
  HWY_FLATTEN void differentiate(float* scores, float* slopes, float* across, const float* log_sums,
                                 const float* centres, Index span, Index count) const {
    const Floats scale = splat(form_.scale);
    for (Index query = 0; query < span; query += kPerUnit<T>) {
      for (Index lane = 0; lane < count; lane += kLanes) {
        const auto weight_and_slope = [&](Index row) {
          const Index at = row * kStride + lane;
          const Floats weight = weight_of(load(scores + at), scale, splat(log_sums[row]));
          const Floats slope = hn::Mul(weight, hn::Sub(load(slopes + at), splat(centres[row])));
          if constexpr (kPairs) store(slope, reinterpret_cast<Bf16*>(across + row * kStride) + lane);
          return std::array{weight, slope};
        };
        const auto first = weight_and_slope(query);
        const auto second =
            kPairs && query + 1 < span ? weight_and_slope(query + 1) : std::array{splat(0), splat(0)};
        store(units_of<T>(first[0], second[0]), scores + query / kPerUnit<T> * kStride + lane);
        store(units_of<T>(first[1], second[1]), slopes + query / kPerUnit<T> * kStride + lane);
      }
    }
  }

  AttentionForm form_;
  AttentionOperands in_;
  Index part_;
  Index head_;  // counted through the batch
  Index keys_;  // that are not padding
  float* free_;
  Index width_ = form_.width;
  Index width_units_ = units(width_);
  Index padded_ = round_up(width_, kLanes);
};

template <class Body>
void for_heads(const AttentionForm& form, const AttentionOperands& operands, const Body& body) {
#pragma omp parallel for schedule(dynamic)
  for (Index task = 0; task < form.batch * form.heads * form.parts; ++task)
    with_float_type(form.dtype, [&]<class T>(T) { body(Head<T>(form, operands, task)); });
}

void attention(const AttentionForm& form, const AttentionOperands& operands, std::byte* y, float* log_sums) {
  for_heads(form, operands, [&](auto head) { head.forward(y, log_sums); });
}

void attention_gradient(const AttentionForm& form, const AttentionOperands& operands,
                        const AttentionGradients& gradients) {
  for_heads(form, operands, [&](auto head) { head.backward(gradients); });
}

}  // namespace
}  // namespace brume::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brume::kernels {

// A bound for both passes: five copies of the tokens and a number for each, five blocks, and three tiles.
Index attention_workspace(const AttentionForm& form) {
  const Index tokens = round_up(std::max(form.queries, form.keys), 16);
  const Index width = round_up(form.width, 16);
  return (5 * width + 1) * tokens + 2 * kAttentionBlock * (5 * width + 3 * kAttentionBlock);
}

HWY_EXPORT(attention);
HWY_EXPORT(attention_gradient);

void attention(const AttentionForm& form, const AttentionOperands& operands, std::byte* y, float* log_sums) {
  HWY_DYNAMIC_DISPATCH(attention)(form, operands, y, log_sums);
}

void attention_gradient(const AttentionForm& form, const AttentionOperands& operands,
                        const AttentionGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(attention_gradient)(form, operands, gradients);
}

}  // namespace brume::kernels
#endif
