#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/stored_elements.h"
#include "formats/raw_bytes.h"
#include "formats/records/example.h"
#include "formats/records/record.h"
#include "formats/records/wire.h"

namespace brume {
namespace {

// Field numbers of TensorProto, of its shape, and of a dimension.
constexpr int kType = 1;
constexpr int kShape = 2;
constexpr int kContent = 4;
constexpr int kDimension = 2;
constexpr int kUnknownRank = 3;
constexpr int kExtent = 1;

constexpr std::size_t kMostAxes = 32;
constexpr Index kLargestFilled = Index{64} << 20;  // bytes, of a tensor that lists only its first values

struct ElementType {
  DType dtype;
  std::uint64_t code;  // TensorFlow's DataType
  int list;            // the field that holds the values when there is no content
};

constexpr std::array<ElementType, 9> kElementTypes{{{DType::F32, 1, 5},
                                                    {DType::F64, 2, 6},
                                                    {DType::I32, 3, 7},
                                                    {DType::U8, 4, 7},
                                                    {DType::I64, 9, 10},
                                                    {DType::Bool, 10, 11},
                                                    {DType::BF16, 14, 13},
                                                    {DType::F16, 19, 13},
                                                    {DType::U32, 22, 16}}};

Shape parse_shape(std::string_view message) {
  if (wire::integer_in(message, kUnknownRank) != 0) fail<InputError>("A tensor has no known shape.");
  Shape shape;
  while (const auto field = wire::take_field(message)) {
    if (field->number != kDimension) continue;
    if (shape.size() == kMostAxes) fail<InputError>("A tensor has more than {} axes.", kMostAxes);
    shape.push_back(static_cast<Index>(wire::integer_in(field->bytes, kExtent)));
  }
  return shape;
}

// The elements' bytes, from the list of values. Its last value stands for all that follow.
std::string listed_elements(std::string_view message, const TensorType& type, int list) {
  const Index width = size_of(type.dtype);
  const Index size = type.bytes();
  std::string elements;
  while (auto field = wire::take_field(message)) {
    if (field->number != list) continue;
    if (type.dtype == DType::F32 || type.dtype == DType::F64) {
      elements += field->bytes;
    } else {
      while (!field->bytes.empty() && std::ssize(elements) <= size)
        elements.append(little_endian(wire::take_varint(field->bytes)), 0, width);
    }
  }
  if (std::ssize(elements) >= size || std::ssize(elements) % width != 0) return elements;
  if (size > kLargestFilled) fail<InputError>("A tensor of {} lacks most of its values.", to_string(type));
  if (elements.empty()) elements.resize(width);
  const Index last = std::ssize(elements) - width;
  while (std::ssize(elements) < size) elements.append(elements, last, size - std::ssize(elements));
  return elements;
}

}  // namespace

Array parse_tensor(std::string_view serialized) {
  const std::uint64_t code = wire::integer_in(serialized, kType);
  const auto* element = std::ranges::find(kElementTypes, code, &ElementType::code);
  if (element == kElementTypes.end())
    fail<InputError>("A tensor has TensorFlow's data type {}, which is not supported.", code);

  const TensorType type{element->dtype, parse_shape(wire::bytes_in(serialized, kShape))};
  const Index size = checked_bytes(type);
  if (size < 0 || size > kLargestRecord)
    fail<InputError>("A tensor of {} is impossible, or over the limit of {} bytes.", to_string(type),
                     kLargestRecord);

  std::string listed;
  std::string_view content = wire::bytes_in(serialized, kContent);
  if (content.empty()) content = listed = listed_elements(serialized, type, element->list);
  if (std::ssize(content) != size)
    fail<InputError>("A tensor of {} has {} bytes instead of {}.", to_string(type), content.size(), size);
  const auto bytes = std::as_bytes(std::span(content));
  if (type.dtype == DType::Bool) return Array::copy_of({DType::U8, type.shape}, bytes).to(DType::Bool);
  return Array::copy_of(type, bytes);
}

std::string serialize_tensor(const Array& tensor) {
  std::string shape;
  for (const Index extent : tensor.shape())
    shape += wire::bytes_field(kDimension, extent == 0 ? "" : wire::integer_field(kExtent, extent));
  const auto* element = std::ranges::find(kElementTypes, tensor.dtype(), &ElementType::dtype);
  const std::string head = wire::integer_field(kType, element->code) + wire::bytes_field(kShape, shape);
  const std::string_view content = as_chars(tensor.bytes());
  return head + (content.empty() ? "" : wire::bytes_field(kContent, content));
}

}  // namespace brume
