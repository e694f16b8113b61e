#include "formats/records/tables/parquet_column.h"

#include <parquet/column_page.h>

#include "formats/records/tables/arrow_rows.h"

namespace brume::tables {
namespace {

Index begin_of(const parquet::ColumnChunkMetaData& chunk) {
  const bool has_dictionary = chunk.has_dictionary_page() && chunk.dictionary_page_offset() > 0;
  return std::min(has_dictionary ? chunk.dictionary_page_offset() : chunk.data_page_offset(),
                  chunk.data_page_offset());
}

Index end_of(const parquet::ColumnChunkMetaData& chunk, Index file_size) {
  const Index begin = begin_of(chunk);
  if (begin < 0 || chunk.total_compressed_size() < 0 || chunk.total_compressed_size() > file_size - begin)
    throw Damage("a column lies outside the file");
  return begin + chunk.total_compressed_size();
}

bool needs_dictionary(const parquet::Page& page) {
  if (page.type() == parquet::PageType::DICTIONARY_PAGE) return false;
  const parquet::Encoding::type encoding = static_cast<const parquet::DataPage&>(page).encoding();
  return encoding == parquet::Encoding::PLAIN_DICTIONARY || encoding == parquet::Encoding::RLE_DICTIONARY;
}

template <class Type>
std::string text_of(const typename Type::c_type& value, const parquet::ColumnDescriptor& type) {
  if constexpr (std::is_same_v<Type, parquet::ByteArrayType>) {
    return {reinterpret_cast<const char*>(value.ptr), value.len};
  } else if constexpr (std::is_same_v<Type, parquet::FLBAType>) {
    return {reinterpret_cast<const char*>(value.ptr), static_cast<std::size_t>(type.type_length())};
  } else if constexpr (std::is_integral_v<typename Type::c_type>) {
    using Unsigned = std::make_unsigned_t<typename Type::c_type>;
    return type.sort_order() == parquet::SortOrder::UNSIGNED ? std::to_string(static_cast<Unsigned>(value))
                                                             : std::to_string(value);
  } else {
    return std::format("{}", value);
  }
}

template <class Visit>
auto visit_reader(parquet::ColumnReader& reader, const Visit& visit) {
  switch (reader.type()) {
    case parquet::Type::BYTE_ARRAY:
      return visit(static_cast<parquet::ByteArrayReader&>(reader));
    case parquet::Type::FIXED_LEN_BYTE_ARRAY:
      return visit(static_cast<parquet::FixedLenByteArrayReader&>(reader));
    case parquet::Type::INT32:
      return visit(static_cast<parquet::Int32Reader&>(reader));
    case parquet::Type::INT64:
      return visit(static_cast<parquet::Int64Reader&>(reader));
    case parquet::Type::FLOAT:
      return visit(static_cast<parquet::FloatReader&>(reader));
    case parquet::Type::DOUBLE:
      return visit(static_cast<parquet::DoubleReader&>(reader));
    default:
      throw Damage("a column is stored in a type that does not fit it");
  }
}

}  // namespace

// The data pages, and the dictionary just before the first that needs it. Writers put the first images into
// a dictionary before they give up on it, and the later rows do not need those.
class ParquetColumn::Pages : public parquet::PageReader {
 public:
  explicit Pages(ParquetColumn& column) : column_(&column) {}

  std::shared_ptr<parquet::Page> NextPage() override {
    if (waiting_) return std::exchange(waiting_, nullptr);
    std::shared_ptr<parquet::Page> page = column_->data_pages_->NextPage();
    if (!page || dictionary_ || !needs_dictionary(*page)) return page;
    waiting_ = std::move(page);
    dictionary_ =
        column_->open_pages(std::make_shared<FileRange>(column_->bytes_, column_->begin_,
                                                        column_->begin_ + column_->dictionary_size_),
                            column_->compression_, /*verify=*/true);
    return dictionary_->NextPage();
  }

  void set_max_page_header_size(std::uint32_t) override {}

 private:
  ParquetColumn* column_;
  std::unique_ptr<parquet::PageReader> dictionary_;
  std::shared_ptr<parquet::Page> waiting_;
};

ParquetColumn::ParquetColumn(GuardedFile& file, const parquet::ColumnDescriptor& type,
                             const parquet::ColumnChunkMetaData& chunk)
    : type_(&type),
      compression_(chunk.compression()),
      values_(chunk.num_values()),
      begin_(begin_of(chunk)),
      bytes_(file, end_of(chunk, file.size())),
      data_(std::make_shared<FileRange>(bytes_, begin_, end_of(chunk, file.size()))) {
  // Only the first page's header tells for sure whether it is a dictionary, and where it ends.
  data_->pass_next_reads(2);
  const auto first = open_pages(data_, parquet::Compression::UNCOMPRESSED, /*verify=*/false)->NextPage();
  data_->pass_next_reads(0);
  if (first && first->type() == parquet::PageType::DICTIONARY_PAGE)
    dictionary_size_ = value_of(data_->Tell());
  check(data_->Seek(dictionary_size_));

  data_pages_ = open_pages(data_, compression_, /*verify=*/true);
  if (type.max_repetition_level() > 0) return;
  data_pages_->set_data_page_filter([this](const parquet::DataPageStats& page) {
    next_row_ = page_end_;
    page_end_ += page.num_values;
    const bool is_passed = page_end_ <= wanted_row_;
    if (is_passed) data_->pass_next_reads(1);
    return is_passed;
  });
}

ParquetColumn::~ParquetColumn() = default;

std::vector<std::string> ParquetColumn::read(Index row) {
  if (!reader_) reader_ = parquet::ColumnReader::Make(type_, std::make_unique<Pages>(*this), bounded_pool());
  std::vector<std::string> found;
  if (type_->max_repetition_level() == 0) {
    skip_to(row);
    if (auto text = read_value().text) found.push_back(*std::move(text));
    ++next_row_;
    return found;
  }
  for (; next_row_ <= row; ++next_row_) {
    if (!upcoming_) upcoming_ = read_value();
    do {
      if (next_row_ == row && upcoming_->text) found.push_back(*std::move(upcoming_->text));
      if (found.size() > kMostValuesInRow) throw Damage("a list has more than a million items");
      upcoming_ = reader_->HasNext() ? std::optional(read_value()) : std::nullopt;
    } while (upcoming_ && !upcoming_->starts_row);
  }
  return found;
}

std::optional<Index> ParquetColumn::recover(Index row) {
  reader_.reset();
  next_row_ = page_end_;
  return page_end_ > row ? std::optional(page_end_) : std::nullopt;
}

std::unique_ptr<parquet::PageReader> ParquetColumn::open_pages(const std::shared_ptr<FileRange>& bytes,
                                                               parquet::Compression::type compression,
                                                               bool verify) const {
  parquet::ReaderProperties properties(bounded_pool());
  properties.set_page_checksum_verification(verify);
  return parquet::PageReader::Open(bytes, values_, compression, properties, *type_);
}

void ParquetColumn::skip_to(Index row) {
  const auto skip = [&](Index count) {
    if (count > 0 && visit_reader(*reader_, [&](auto& reader) { return reader.Skip(count); }) != count)
      throw Damage("a page has too few values");
    next_row_ += count;
  };
  wanted_row_ = row;
  if (row >= page_end_) {
    skip(page_end_ - next_row_);
    if (!reader_->HasNext()) throw Damage("a column has too few values");
  }
  skip(row - next_row_);
}

ParquetColumn::Value ParquetColumn::read_value() {
  return visit_reader(*reader_, [&]<class Type>(parquet::TypedColumnReader<Type>& reader) {
    typename Type::c_type value{};
    std::int16_t definition = 0;
    std::int16_t repetition = 0;
    std::int64_t present = 0;
    if (reader.ReadBatch(1, &definition, &repetition, &value, &present) != 1 ||
        (present == 0 && definition == type_->max_definition_level()))
      throw Damage("a column has too few values");
    return Value{.text = present == 1 ? std::optional(text_of<Type>(value, *type_)) : std::nullopt,
                 .starts_row = repetition == 0};
  });
}

}  // namespace brume::tables
