#include "formats/single_file/tensors.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/model_config.h"

namespace brume::single_file {
namespace {

constexpr std::size_t kBatchAxes = 3;

const TensorType& type_of(const StoredTensors& tensors, const std::string& name) {
  const auto found = tensors.types.find(name);
  if (found == tensors.types.end()) fail<InputError>("{} lacks the tensor {}.", tensors.where, name);
  return found->second;
}

[[noreturn]] void misshapen(const StoredTensors& tensors, const std::string& name) {
  fail<InputError>("{}: tensor {} is {}, which is no shape for that layer. Use another copy of the model.",
                   tensors.where, name, to_string(type_of(tensors, name)));
}

Array rows_of(const Array& array, Index first, Index count) {
  TensorType type = array.type();
  type.shape.front() = count;
  const Index offset = first * (std::ssize(array.bytes()) / array.shape().front());
  return {type, {std::make_shared<Array>(array), array.bytes().data() + offset}};
}

// Each transform undoes itself, but for the axes of size one, which the caller's reshape sees to.
Array transformed(const Array& array, Transform transform) {
  if (transform == Transform::Transposed) return array.transpose({1, 0});
  if (transform != Transform::HalvesSwapped) return array;
  const Index half = array.shape().front() / 2;
  return concatenate(std::array{rows_of(array, half, half), rows_of(array, 0, half)});
}

// The type after a transform, without those axes.
TensorType transformed_type(const StoredTensors& tensors, const std::string& name, Transform transform) {
  TensorType type = type_of(tensors, name);
  if (transform == Transform::None) return type;
  const Index rows = extent_of(tensors, name, 0);
  if (transform == Transform::AsBatch) {
    while (type.shape.size() > 1 && type.shape.front() == 1) type.shape.erase(type.shape.begin());
    if (type.shape.size() >= kBatchAxes) misshapen(tensors, name);
    return type;
  }
  if (transform == Transform::HalvesSwapped) {
    if (rows % 2 != 0) misshapen(tensors, name);
    return type;
  }
  const Index columns = extent_of(tensors, name, 1);
  if (type.size() != rows * columns) misshapen(tensors, name);
  if (transform == Transform::Transposed && type.shape.size() != 2) misshapen(tensors, name);
  type.shape = transform == Transform::Transposed ? Shape{columns, rows} : Shape{rows, columns};
  return type;
}

TensorType joined_type(const StoredTensors& diffusers, const Recipe& recipe) {
  TensorType type = transformed_type(diffusers, recipe.pieces.front(), recipe.transform);
  if (recipe.transform == Transform::AsConvolution) type.shape.append_range(Shape{1, 1});
  if (recipe.transform == Transform::AsBatch)
    type.shape.insert(type.shape.begin(), kBatchAxes - type.shape.size(), 1);
  if (recipe.pieces.size() == 1) return type;
  Index rows = 0;
  for (const std::string& piece : recipe.pieces) {
    rows += extent_of(diffusers, piece, 0);
    const TensorType& other = type_of(diffusers, piece);
    if (!std::ranges::equal(std::span(other.shape).subspan(1), std::span(type.shape).subspan(1)))
      misshapen(diffusers, piece);
    if (other.dtype != type.dtype) type.dtype = DType::F32;  // which holds both kinds of 16 bits
  }
  type.shape.front() = rows;
  return type;
}

// Where a diffusers tensor lies in a single file's.
struct Origin {
  std::string name;
  Transform transform;
  std::optional<Index> first_row;  // nothing if it is the whole
};

// Queries, keys and values are as wide as the layer's input. What is left is the last piece.
Index rows_of_leading_pieces(const StoredTensors& single, const std::string& name, Index count) {
  const std::string weight = name.ends_with("bias") ? name.substr(0, name.rfind("bias")) + "weight" : name;
  const Index rows = extent_of(single, weight, 1);
  if (extent_of(single, name, 0) <= count * rows) misshapen(single, name);
  return rows;
}

}  // namespace

Index extent_of(const StoredTensors& tensors, const std::string& name, std::size_t axis) {
  const Shape& shape = type_of(tensors, name).shape;
  if (axis >= shape.size() || shape[axis] > ModelConfig::kWidth.most || std::ranges::contains(shape, 0))
    misshapen(tensors, name);
  return shape[axis];
}

StoredTensors joined(const StoredTensors& diffusers, const Translation& translation) {
  TensorTypes types;
  for (const auto& [name, recipe] : translation.recipes) types[name] = joined_type(diffusers, recipe);
  const auto read = [types, recipes = translation.recipes, read = diffusers.read](const std::string& name) {
    const Recipe& recipe = recipes.at(name);
    const TensorType& type = types.at(name);
    std::vector<Array> pieces;
    pieces.reserve(recipe.pieces.size());
    for (const std::string& piece : recipe.pieces) pieces.push_back(read(piece).to(type.dtype));
    return transformed(pieces.size() == 1 ? pieces.front() : concatenate(pieces), recipe.transform)
        .reshape(type.shape);
  };
  return {diffusers.where, types, read};
}

StoredTensors separated(const StoredTensors& single, const Translation& translation) {
  TensorTypes types;
  std::map<std::string, Origin> origins;
  for (const auto& [name, recipe] : translation.recipes) {
    const TensorType whole = transformed_type(single, name, recipe.transform);
    const Index last = std::ssize(recipe.pieces) - 1;
    const Index rows = last == 0 ? 0 : rows_of_leading_pieces(single, name, last);
    for (Index i = 0; i <= last; ++i) {
      const std::string& piece = recipe.pieces[i];
      const auto [origin, added] = origins.emplace(piece, Origin{name, recipe.transform});
      if (!added) {
        fail<InputError>("{} holds both {} and {}, which are the same weight.", single.where,
                         origin->second.name, name);
      }
      TensorType& type = types[piece] = whole;
      if (last == 0) continue;
      origin->second.first_row = i * rows;
      type.shape.front() = i < last ? rows : whole.shape.front() - (i * rows);
    }
  }
  const auto read = [types, origins, read = single.read](const std::string& name) {
    const Origin& origin = origins.at(name);
    const Shape& shape = types.at(name).shape;
    const Array whole = transformed(read(origin.name), origin.transform);
    return origin.first_row ? rows_of(whole, *origin.first_row, shape.front()) : whole.reshape(shape);
  };
  return {single.where, types, read};
}

}  // namespace brume::single_file
