#include "base/array.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/strided.h"

#include "base/unaligned.h"

namespace brume {
namespace {

constexpr Index kConvertInParallelFrom = 1 << 16;

Array uninitialised(TensorType type) {
  auto* elements = static_cast<std::byte*>(::operator new(type.bytes()));
  return {std::move(type), std::shared_ptr<std::byte>(elements, [](std::byte* p) { ::operator delete(p); })};
}

struct Float16 {
  std::uint16_t bits = 0;

  Float16() = default;
  explicit Float16(float value) : bits(std::bit_cast<std::uint16_t>(static_cast<_Float16>(value))) {}

  // Branch-free, so that it vectorises on any x86-64: the product rebiases the exponent of normal numbers.
  explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7fffU;
    const float normal = std::bit_cast<float>(magnitude << 13U) * 0x1p112F;
    const float finite = magnitude < 0x400U ? static_cast<float>(magnitude) * 0x1p-24F : normal;
    const std::uint32_t special = magnitude >= 0x7c00U ? 0x7f800000U : 0U;
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(finite) | special | ((bits & 0x8000U) << 16U));
  }
};

template <class Visitor>
void with_element_type(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::F32:
      return visit(float{});
    case DType::BF16:
      return visit(BFloat16{});
    case DType::I32:
      return visit(std::int32_t{});
    case DType::U32:
      return visit(std::uint32_t{});
    case DType::F16:
      return visit(Float16{});
    case DType::F64:
      return visit(double{});
    case DType::I64:
      return visit(std::int64_t{});
    case DType::Bool:
    case DType::U8:
      return visit(std::uint8_t{});
  }
}

template <class To, class From>
void convert(const std::byte* from, std::byte* to, Index count) {
  using Through = std::conditional_t<std::is_class_v<From> || std::is_class_v<To>, float, To>;
  auto* out = reinterpret_cast<To*>(to);
#pragma omp parallel for simd if (parallel : count >= kConvertInParallelFrom)
  for (Index i = 0; i < count; ++i)
    out[i] = static_cast<To>(static_cast<Through>(load_unaligned<From>(from, i)));
}

Axes channels_last_order(std::size_t rank) {
  if (rank < 2) fail("An array of rank {} has no channels.", rank);
  Axes order = axis_range(0, static_cast<int>(rank));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace

Array::Array(DType dtype, Shape shape) : Array(uninitialised({dtype, std::move(shape)})) {
  std::ranges::fill(bytes(), std::byte{});
}

Array::Array(TensorType type, std::shared_ptr<std::byte> elements)
    : type_(std::move(type)), elements_(std::move(elements)) {}

Array Array::copy_of(TensorType type, std::span<const std::byte> bytes) {
  if (type.bytes() != std::ssize(bytes)) fail("{} bytes cannot fill {}.", bytes.size(), to_string(type));
  Array result = uninitialised(std::move(type));
  std::ranges::copy(bytes, result.bytes().begin());
  return result;
}

std::span<std::byte> Array::bytes() const {
  return {elements_.get(), static_cast<std::size_t>(type_.bytes())};
}

void Array::expect(DType dtype) const {
  if (dtype != type_.dtype) fail("An array of {} was read as {}.", to_string(type_), name_of(dtype));
}

Array Array::to(DType dtype) const {
  if (dtype == type_.dtype) return *this;
  Array result = uninitialised({dtype, shape()});
  if (dtype == DType::Bool) {
    std::ranges::transform(to(DType::F64).values<double>(), result.bytes().begin(),
                           [](double value) { return static_cast<std::byte>(value != 0); });
    return result;
  }
  with_element_type(type_.dtype, [&]<class From>(From) {
    with_element_type(
        dtype, [&]<class To>(To) { convert<To, From>(elements_.get(), result.elements_.get(), size()); });
  });
  return result;
}

Array Array::reshape(Shape shape) const {
  if (element_count(shape) != size())
    fail("{} cannot be reshaped to {}.", to_string(type_), to_string(shape));
  return {{dtype(), std::move(shape)}, elements_};
}

Array Array::transpose(const Axes& order) const {
  if (!std::ranges::is_permutation(order, axis_range(0, static_cast<int>(shape().size())))) {
    fail("{} is no order for the axes of {}.", order, to_string(type_));
  }
  Shape to_shape = permuted(shape(), order);
  Axes moved = order;
  std::erase_if(moved, [&](int axis) { return shape()[axis] == 1; });
  if (size() == 0 || std::ranges::is_sorted(moved)) return reshape(std::move(to_shape));

  Array result = uninitialised({dtype(), to_shape});
  copy_strided(*this, permuted(row_major_strides(shape()), order), result);
  return result;
}

Array Array::row(Index index) const {
  if (shape().empty() || index < 0 || index >= shape().front())
    fail("{} has no row {}.", to_string(type_), index);
  TensorType type{dtype(), Shape(shape().begin() + 1, shape().end())};
  std::shared_ptr<std::byte> start(elements_, elements_.get() + (index * type.bytes()));
  return {std::move(type), std::move(start)};
}

Array concatenate(std::span<const Array> pieces) {
  if (pieces.empty() || pieces.front().shape().empty()) fail("There are no rows to join.");
  TensorType type = pieces.front().type();
  Index rows = 0;
  for (const Array& piece : pieces) {
    if (!piece.shape().empty()) type.shape.front() = piece.shape().front();
    if (piece.type() != type)
      fail("{} cannot be joined to {}.", to_string(piece.type()), to_string(pieces.front().type()));
    rows += type.shape.front();
  }
  type.shape.front() = rows;
  Array result = uninitialised(std::move(type));
  auto next = result.bytes().begin();
  for (const Array& piece : pieces) next = std::ranges::copy(piece.bytes(), next).out;
  return result;
}

Array stack(std::span<const Array> rows) {
  std::vector<Array> pieces;
  for (const Array& row : rows) {
    Shape shape = row.shape();
    shape.insert(shape.begin(), 1);
    pieces.push_back(row.reshape(std::move(shape)));
  }
  return concatenate(pieces);
}

Array channels_last(const Array& array) { return array.transpose(channels_last_order(array.shape().size())); }

Array channels_first(const Array& array) {
  return array.transpose(inverse(channels_last_order(array.shape().size())));
}

}  // namespace brume
