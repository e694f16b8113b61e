#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/shape.h"

namespace brume {

template <class T>
consteval DType dtype_of() {
  if (std::is_same_v<T, float>) return DType::F32;
  if (std::is_same_v<T, BFloat16>) return DType::BF16;
  if (std::is_same_v<T, double>) return DType::F64;
  if (std::is_same_v<T, std::int32_t>) return DType::I32;
  if (std::is_same_v<T, std::uint32_t>) return DType::U32;
  if (std::is_same_v<T, std::int64_t>) return DType::I64;
  if (std::is_same_v<T, std::uint8_t>) return DType::U8;
  throw "no DType stores this type";
}

// A dense row-major tensor in host memory. Copies share their elements.
class Array {
 public:
  Array() = default;
  Array(DType dtype, Shape shape);  // zeros
  Array(TensorType type, std::shared_ptr<std::byte> elements);

  template <class T>
  [[nodiscard]] static Array of(Shape shape, const std::vector<T>& values) {
    return copy_of({dtype_of<T>(), std::move(shape)}, std::as_bytes(std::span(values)));
  }
  template <class T>
  [[nodiscard]] static Array scalar(T value) {
    return of<T>({}, {value});
  }
  [[nodiscard]] static Array copy_of(TensorType type, std::span<const std::byte> bytes);

  [[nodiscard]] const TensorType& type() const { return type_; }
  [[nodiscard]] DType dtype() const { return type_.dtype; }
  [[nodiscard]] const Shape& shape() const { return type_.shape; }
  [[nodiscard]] Index size() const { return type_.size(); }

  [[nodiscard]] std::span<std::byte> bytes() const;

  // The elements in place. T must be the array's own type.
  template <class T>
  [[nodiscard]] std::span<T> values() const {
    expect(dtype_of<T>());
    return {reinterpret_cast<T*>(elements_.get()), static_cast<std::size_t>(size())};
  }

  // A copy of the elements, converted to T.
  template <class T>
  [[nodiscard]] std::vector<T> to_vector() const {
    const Array converted = to(dtype_of<T>());
    return {converted.values<T>().begin(), converted.values<T>().end()};
  }

  // These share the elements where nothing has to change.
  [[nodiscard]] Array to(DType dtype) const;
  [[nodiscard]] Array reshape(Shape shape) const;
  [[nodiscard]] Array transpose(const Axes& order) const;
  [[nodiscard]] Array row(Index index) const;  // [n, ...] -> [...]

 private:
  void expect(DType dtype) const;

  TensorType type_{.shape = {0}};
  std::shared_ptr<std::byte> elements_;
};

using Arrays = std::map<std::string, Array>;
using TensorTypes = std::map<std::string, TensorType>;

[[nodiscard]] Array stack(std::span<const Array> rows);          // n of [...] -> [n, ...]
[[nodiscard]] Array concatenate(std::span<const Array> pieces);  // along the first axis

// Between diffusers' [n, channels, ...] and the graph's [n, ..., channels].
[[nodiscard]] Array channels_last(const Array& array);
[[nodiscard]] Array channels_first(const Array& array);

}  // namespace brume
