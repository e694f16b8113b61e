#include "formats/records/tables/arrow_cells.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>

#include "formats/records/tables/arrow_file.h"
#include "formats/records/tables/arrow_rows.h"

namespace brume::tables {
namespace {

// Looks through dictionaries and extension types. Null for a value that is.
const arrow::Scalar* plain_value(std::shared_ptr<arrow::Scalar>& value) {
  while (value->is_valid) {
    if (value->type->id() == arrow::Type::DICTIONARY)
      value = value_of(static_cast<const arrow::DictionaryScalar&>(*value).GetEncodedValue());
    else if (value->type->id() == arrow::Type::EXTENSION)
      value = std::shared_ptr(static_cast<const arrow::ExtensionScalar&>(*value).value);
    else
      return value.get();
  }
  return nullptr;
}

std::string text_of(const arrow::Scalar* value) {
  if (value == nullptr) return {};
  if (arrow::is_numeric(value->type->id())) return value->ToString();
  return std::string(static_cast<const arrow::BaseBinaryScalar*>(value)->view());
}

void add_captions(const arrow::Array& array, Index row, std::vector<std::string>& captions) {
  std::shared_ptr<arrow::Scalar> cell = value_of(array.GetScalar(row));
  const arrow::Scalar* value = plain_value(cell);
  if (value == nullptr) return;
  if (!arrow::is_nested(value->type->id())) {
    captions.push_back(text_of(value));
    return;
  }
  const arrow::Array& items = *static_cast<const arrow::BaseListScalar*>(value)->value;
  if (captions.size() + items.length() > kMostValuesInRow)
    throw Damage("a list has more than a million items");
  for (Index item = 0; item < items.length(); ++item) add_captions(items, item, captions);
}

}  // namespace

Media media_at(const arrow::Array& column, Index row) {
  std::shared_ptr<arrow::Scalar> cell = value_of(column.GetScalar(row));
  const arrow::Scalar* value = plain_value(cell);
  if (value == nullptr) return {};
  const arrow::Type::type id = value->type->id();
  if (arrow::is_string(id) || id == arrow::Type::STRING_VIEW) return {.path = text_of(value)};
  if (id != arrow::Type::STRUCT) return {.bytes = text_of(value)};
  const auto member = [&](const std::string& name) {
    std::shared_ptr<arrow::Scalar> found =
        static_cast<const arrow::StructScalar*>(value)->field(name).ValueOr(nullptr);
    return found ? text_of(plain_value(found)) : std::string();
  };
  if (std::string bytes = member("bytes"); !bytes.empty()) return {.bytes = std::move(bytes)};
  return {.path = member("path")};
}

std::vector<std::string> captions_at(const arrow::Array& column, Index row) {
  std::vector<std::string> captions;
  add_captions(column, row, captions);
  return captions;
}

}  // namespace brume::tables
