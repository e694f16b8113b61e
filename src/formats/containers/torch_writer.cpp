#include "formats/containers/torch_writer.h"

#include "base/error.h"
#include "base/strided.h"
#include "formats/containers/zip_writer.h"
#include "formats/raw_bytes.h"

namespace brume {
namespace {

// The pieces of a pickle of protocol 2.
std::string integer(Index value) { return "\x8a\x08" + little_endian(value); }
std::string text(const std::string& value) {
  return 'X' + little_endian(static_cast<std::uint32_t>(value.size())) + value;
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

}  // namespace

void write_torch_archive(const Path& file, const StoredTensors& tensors) {
  ZipWriter zip(file, /*compresses=*/false);  // so that readers can map its entries
  for (const auto& [name, contents] :
       {std::pair{"data.pkl", pickled(tensors.types)}, {"byteorder", "little"}, {"version", "3\n"}})
    zip.add(std::format("archive/{}", name), std::as_bytes(std::span(contents)));
  for (Index key = 0; const auto& [name, type] : tensors.types)
    zip.add(std::format("archive/data/{}", key++), tensors.read(name).bytes());
  zip.commit();
}

}  // namespace brume
