#include "formats/records/tables/arrow_support.h"

#include <arrow/buffer.h>
#include <arrow/extension_type.h>
#include <arrow/memory_pool.h>
#include <arrow/type_traits.h>

#include <algorithm>

#include "formats/text.h"

namespace brume::tables {
namespace {

constexpr Index kLeastLookAhead = Index{16} << 10;  // what Parquet peeks at for a page's header
constexpr Index kMostLookAhead = Index{4} << 20;
constexpr Index kMostLocalLookAhead = Index{64} << 10;

class BoundedPool : public arrow::ProxyMemoryPool {
 public:
  BoundedPool() : ProxyMemoryPool(arrow::system_memory_pool()) {}

  arrow::Status Allocate(std::int64_t size, std::int64_t alignment, std::uint8_t** bytes) override {
    return size > kLargestRecord ? refusal(size) : ProxyMemoryPool::Allocate(size, alignment, bytes);
  }

  arrow::Status Reallocate(std::int64_t old_size, std::int64_t size, std::int64_t alignment,
                           std::uint8_t** bytes) override {
    return size > kLargestRecord ? refusal(size)
                                 : ProxyMemoryPool::Reallocate(old_size, size, alignment, bytes);
  }

 private:
  static arrow::Status refusal(Index size) {
    return arrow::Status::Invalid(
        std::format("a block of {} bytes is past the limit of {} GiB; write the file with fewer rows in each "
                    "group or batch",
                    size, kLargestRecord >> 30));
  }
};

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

void check(const arrow::Status& status) {
  if (!status.ok()) throw Damage(status.message());
}

arrow::MemoryPool* bounded_pool() {
  static auto* const pool = new BoundedPool;  // readers on other threads may outlast the statics
  return pool;
}

std::string GuardedFile::start() const { return file_->read(0, std::min<Index>(size(), 32)); }

arrow::Status GuardedFile::read(Index offset, std::span<char> into) {
  try {
    if (!failure_) file_->read(offset, into);
  } catch (...) {
    failure_ = std::current_exception();
  }
  return failure_ ? arrow::Status::IOError("the storage failed") : arrow::Status::OK();
}

std::optional<std::string> GuardedFile::damage_from(const std::function<void()>& action) {
  std::optional<std::string> reason;
  try {
    action();
  } catch (const ColumnError&) {
    throw;
  } catch (const std::exception& problem) {
    const std::string_view message = problem.what();  // whose page numbers leave out those that were passed
    reason = std::format("{:.200}", single_spaced(message.substr(0, message.find(" for page_ordinal"))));
    if (reason->ends_with('.')) reason->pop_back();
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  return reason;
}

arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAhead::read(Index offset, Index count) {
  if (offset < 0 || count < 0 || count > file_->size() - offset)
    return arrow::Status::Invalid("the file is cut short");
  const Index end = start_ + (bytes_ ? bytes_->size() : 0);
  if (!bytes_ || offset < start_ || offset + count > end) {
    const bool goes_on = bytes_ && offset >= start_ && offset <= end;
    if (!goes_on) run_start_ = offset;
    const Index most = file_->is_local() ? kMostLocalLookAhead : kMostLookAhead;
    const Index ahead =
        goes_on ? std::clamp((offset - run_start_) / 4, kLeastLookAhead, most) : kLeastLookAhead - count;
    const Index size = std::max(count, std::min(count + ahead, horizon_ - offset));
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> fetched,
                          arrow::AllocateBuffer(size, bounded_pool()));
    const std::span into(fetched->mutable_data_as<char>(), size);
    const Index kept = goes_on ? end - offset : 0;
    if (goes_on) std::copy_n(bytes_->data_as<char>() + (offset - start_), kept, into.begin());
    if (kept < size) ARROW_RETURN_NOT_OK(file_->read(offset + kept, into.subspan(kept)));
    bytes_ = std::move(fetched);
    start_ = offset;
  }
  return arrow::SliceBuffer(bytes_, offset - start_, count);
}

arrow::Result<std::shared_ptr<arrow::Buffer>> FileRange::Read(std::int64_t count) {
  count = std::clamp<Index>(count, 0, size_ - position_);
  position_ += count;
  if (reads_to_pass_ == 0) return bytes_->read(begin_ + position_ - count, count);
  --reads_to_pass_;
  return std::make_shared<arrow::Buffer>(nullptr, count);
}

arrow::Result<std::int64_t> FileRange::Read(std::int64_t count, void* into) {
  ARROW_ASSIGN_OR_RAISE(const std::string_view bytes, Peek(count));
  std::ranges::copy(bytes, static_cast<char*>(into));
  position_ += std::ssize(bytes);
  return std::ssize(bytes);
}

arrow::Result<std::string_view> FileRange::Peek(std::int64_t count) {
  ARROW_ASSIGN_OR_RAISE(const auto bytes,
                        bytes_->read(begin_ + position_, std::min(count, size_ - position_)));
  return std::string_view(*bytes);  // which the ReadAhead keeps until its next read
}

arrow::Status FileRange::Seek(std::int64_t position) {
  if (position < 0 || position > size_) return arrow::Status::Invalid("an offset is out of range");
  position_ = position;
  return arrow::Status::OK();
}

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
