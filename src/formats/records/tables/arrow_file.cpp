#include "formats/records/tables/arrow_file.h"

#include <arrow/buffer.h>
#include <arrow/memory_pool.h>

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

}  // namespace brume::tables
