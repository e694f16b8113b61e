#pragma once

#include <arrow/io/interfaces.h>
#include <arrow/result.h>

#include <exception>

#include "formats/records/record.h"

// A stored file as Arrow's library reads it, for Parquet and Arrow files alike.
namespace brume::tables {

// What is wrong with a file's contents, as opposed to what Storage throws.
class Damage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void check(const arrow::Status& status);  // throws Damage

template <class T>
T value_of(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

// Refuses any one allocation of more than kLargestRecord.
[[nodiscard]] arrow::MemoryPool* bounded_pool();

// A file that remembers what Storage threw, since Arrow would take that for damage.
class GuardedFile {
 public:
  explicit GuardedFile(std::shared_ptr<const InputFile> file) : file_(std::move(file)) {}

  [[nodiscard]] Index size() const { return file_->info().size; }
  [[nodiscard]] bool is_local() const { return !is_remote(file_->info().address); }
  [[nodiscard]] std::string start() const;  // enough to tell the format
  arrow::Status read(Index offset, std::span<char> into);

  // Runs `action`. Gives the reason if it fails through the file's contents, and throws what Storage did.
  [[nodiscard]] std::optional<std::string> damage_from(const std::function<void()>& action);

 private:
  std::shared_ptr<const InputFile> file_;
  std::exception_ptr failure_;
};

// Fetches a file's bytes in few requests. It looks ahead by a quarter of what it has read without a gap, so
// that little is fetched in vain.
class ReadAhead {
 public:
  ReadAhead(GuardedFile& file, Index horizon) : file_(&file), horizon_(std::min(horizon, file.size())) {}

  arrow::Result<std::shared_ptr<arrow::Buffer>> read(Index offset, Index count);

 private:
  GuardedFile* file_;
  Index horizon_;  // beyond which it fetches only what is asked for
  Index run_start_ = 0;
  Index start_ = 0;
  std::shared_ptr<arrow::Buffer> bytes_;
};

// The bytes [begin, end) of a file, as a file for Arrow to read.
// NOLINTNEXTLINE(misc-multiple-inheritance): that is within Arrow's class
class FileRange : public arrow::io::RandomAccessFile {
 public:
  FileRange(ReadAhead& bytes, Index begin, Index end) : bytes_(&bytes), begin_(begin), size_(end - begin) {}

  // So many Reads then pass their bytes without fetching them, and give buffers that have only a size.
  void pass_next_reads(int count) { reads_to_pass_ = count; }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t count) override;
  arrow::Result<std::int64_t> Read(std::int64_t count, void* into) override;
  arrow::Result<std::string_view> Peek(std::int64_t count) override;
  arrow::Status Seek(std::int64_t position) override;
  arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Result<std::int64_t> GetSize() override { return size_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  ReadAhead* bytes_;
  Index begin_;
  Index size_;
  Index position_ = 0;
  int reads_to_pass_ = 0;
};

}  // namespace brume::tables
