#include "formats/containers/torch_writer.h"

#include <archive.h>
#include <archive_entry.h>

#include <array>
#include <bit>
#include <exception>

#include "base/error.h"
#include "base/strided.h"

namespace brume {
namespace {

// The pieces of a pickle of protocol 2.
template <class Number>
std::string bytes_of(Number value) {
  return {std::from_range, std::bit_cast<std::array<char, sizeof(Number)>>(value)};
}
std::string integer(Index value) { return "\x8a\x08" + bytes_of(value); }
std::string text(const std::string& value) {
  return 'X' + bytes_of(static_cast<std::uint32_t>(value.size())) + value;
}
std::string global(std::string_view module, std::string_view name) {
  return std::format("c{}\n{}\n", module, name);
}
std::string tuple(const std::string& items) { return '(' + items + 't'; }
std::string call(const std::string& function, const std::string& arguments) {
  return function + tuple(arguments) + 'R';
}
std::string integers(const Shape& values) {
  std::string items;
  for (const Index value : values) items += integer(value);
  return tuple(items);
}

std::string_view storage_class(const std::string& name, DType dtype) {
  if (dtype == DType::F32) return "FloatStorage";
  if (dtype == DType::F16) return "HalfStorage";
  if (dtype == DType::BF16) return "BFloat16Storage";
  fail<InputError>("Tensor {} is {}. Choose its type with --dtype.", name, name_of(dtype));
}

// Each tensor has a storage of its own, whose key is its position.
std::string pickled(const TensorTypes& tensors) {
  constexpr char kFalse = '\x89';
  std::string items;
  for (Index key = 0; const auto& [name, type] : tensors) {
    const std::string storage = tuple(text("storage") + global("torch", storage_class(name, type.dtype)) +
                                      text(std::to_string(key++)) + text("cpu") + integer(type.size())) +
                                'Q';
    items += text(name) +
             call(global("torch._utils", "_rebuild_tensor_v2"),
                  storage + integer(0) + integers(type.shape) + integers(row_major_strides(type.shape)) +
                      kFalse + call(global("collections", "OrderedDict"), ""));
  }
  return "\x80\x02}(" + items + "u.";
}

// An uncompressed zip file, so that readers can map its entries.
class ZipWriter {
 public:
  explicit ZipWriter(const Path& file) : file_(file) {
    check(archive_write_set_format_zip(zip_.get()));
    check(archive_write_zip_set_compression_store(zip_.get()));
    check(archive_write_set_bytes_per_block(zip_.get(), 0));
    check(archive_write_open(zip_.get(), this, nullptr, pass_on, nullptr));
  }

  void add(const std::string& name, std::span<const std::byte> bytes) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), std::ssize(bytes));
    check(archive_write_header(zip_.get(), entry.get()));
    while (!bytes.empty())
      bytes = bytes.subspan(check(archive_write_data(zip_.get(), bytes.data(), bytes.size())));
  }

  void commit() {
    check(archive_write_close(zip_.get()));
    file_.commit();
  }

 private:
  static la_ssize_t pass_on(archive* /*zip*/, void* self, const void* bytes, std::size_t count) {
    ZipWriter& writer = *static_cast<ZipWriter*>(self);
    try {
      writer.file_.write({static_cast<const std::byte*>(bytes), count});
      return static_cast<la_ssize_t>(count);
    } catch (...) {
      writer.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  Index check(Index result) const {
    if (failure_) std::rethrow_exception(failure_);
    if (result < 0) fail("Cannot write a zip file: {}.", archive_error_string(zip_.get()));
    return result;
  }

  AtomicFile file_;
  std::exception_ptr failure_;
  std::unique_ptr<archive, int (*)(archive*)> zip_{archive_write_new(), archive_write_free};
};

}  // namespace

void write_torch_archive(const Path& file, const StoredTensors& tensors) {
  ZipWriter zip(file);
  for (const auto& [name, contents] :
       {std::pair{"data.pkl", pickled(tensors.types)}, {"byteorder", "little"}, {"version", "3\n"}})
    zip.add(std::format("archive/{}", name), std::as_bytes(std::span(contents)));
  for (Index key = 0; const auto& [name, type] : tensors.types)
    zip.add(std::format("archive/data/{}", key++), tensors.read(name).bytes());
  zip.commit();
}

}  // namespace brume
