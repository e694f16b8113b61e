#include "formats/records/tables/arrow_rows.h"

#include <arrow/extension_type.h>
#include <arrow/type_traits.h>

#include <format>

namespace brume::tables {
namespace {

// The type of the values themselves.
const arrow::DataType& plain_type(const arrow::DataType& type) {
  if (type.id() == arrow::Type::DICTIONARY)
    return plain_type(*static_cast<const arrow::DictionaryType&>(type).value_type());
  if (type.id() == arrow::Type::EXTENSION)
    return plain_type(*static_cast<const arrow::ExtensionType&>(type).storage_type());
  return type;  // NOLINT(bugprone-return-const-ref-from-parameter): schemas own their types
}

bool holds_strings(const arrow::DataType& type) {
  const arrow::Type::type id = plain_type(type).id();
  return id == arrow::Type::NA || id == arrow::Type::FIXED_SIZE_BINARY || arrow::is_base_binary_like(id) ||
         arrow::is_binary_view_like(id);
}

bool holds_pictures(const arrow::DataType& type) {
  if (plain_type(type).id() != arrow::Type::STRUCT) return holds_strings(type);
  int usable = 0;
  for (const auto& field : plain_type(type).fields()) {
    if (field->name() != "bytes" && field->name() != "path") continue;
    if (!holds_strings(*field->type())) return false;
    ++usable;
  }
  return usable > 0;
}

bool holds_captions(const arrow::DataType& type) {
  const arrow::Type::type id = plain_type(type).id();
  if (arrow::is_list(id) || arrow::is_list_view(id))
    return holds_captions(*plain_type(type).field(0)->type());
  return holds_strings(type) || arrow::is_integer(id) || id == arrow::Type::FLOAT ||
         id == arrow::Type::DOUBLE;
}

}  // namespace

ChosenColumns require_columns(const FileInfo& file, const arrow::FieldVector& fields, const Columns& wanted) {
  std::vector<std::string> names;
  for (const auto& field : fields) names.push_back(field->name());
  const ChosenColumns chosen = require_columns(file, names, wanted);
  const auto require = [&](std::optional<int> column, auto holds, std::string_view what,
                           std::string_view option) {
    if (!column || holds(*fields[*column]->type())) return;
    fail<ColumnError>("The column \"{}\" of {} holds {:.200}, not {}. Set {} to another of {:.300}.",
                      names[*column], file.address, fields[*column]->type()->ToString(), what, option,
                      std::format("{:n}", names));
  };
  require(chosen.image, holds_pictures, "images or their paths", "image_column");
  require(chosen.video, holds_pictures, "videos or their paths", "video_column");
  require(chosen.caption, holds_captions, "text", "caption_column");
  require(chosen.mask, holds_pictures, "images or their paths", "mask_column");
  return chosen;
}

Index rows_before(Index position, Index begin, Index end, Index rows) {
  if (position >= end) return rows;
  if (position <= begin) return 0;
  return static_cast<Index>(static_cast<long double>(position - begin) / (end - begin) * rows);
}

std::string lost_rows(Index count, std::string_view reason) {
  return std::format("It cannot be read ({}), so {} {} lost.", reason, count,
                     count == 1 ? "row is" : "rows are");
}

}  // namespace brume::tables
