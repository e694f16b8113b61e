#include "formats/containers/torch_tensors.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/strided.h"
#include "formats/containers/file_view.h"

namespace brume {
namespace {

using Kind = Pickle::Kind;
using Value = Pickle::Value;

constexpr int kMostWrappers = 4;
constexpr Index kLargestBroadcast = 1 << 20;  // in elements, for a view that has more than its storage

// Storages' classes, and the types that are too new to have one.
constexpr auto kTypes = std::to_array<std::pair<std::string_view, Encoding>>({
    {"torch.FloatStorage", {DType::F32}},
    {"torch.HalfStorage", {DType::F16}},
    {"torch.BFloat16Storage", {DType::BF16}},
    {"torch.DoubleStorage", {DType::F64}},
    {"torch.LongStorage", {DType::I64}},
    {"torch.IntStorage", {DType::I32}},
    {"torch.BoolStorage", {DType::Bool}},
    {"torch.ByteStorage", {DType::U8}},
    {"torch.storage.UntypedStorage", {DType::U8}},
    {"torch.uint32", {DType::U32}},
    {"torch.float8_e4m3fn", {DType::U8, Float8::E4M3}},
    {"torch.float8_e5m2", {DType::U8, Float8::E5M2}},
});

Encoding encoding_of(std::string type, std::string_view tensor, const Path& file) {
  if (type.starts_with("torch.cuda.")) type.erase(type.find("cuda."), 5);
  for (const auto& [name, encoding] : kTypes)
    if (name == type) return encoding;
  refuse_element_type(file, tensor, type);
}

// A list's item, which must be of this kind.
const Value& item(const Value& list, std::size_t index, Kind kind, const Path& file) {
  if (list.kind != Kind::List || index >= list.items.size() || list.items[index]->kind != kind ||
      list.items[index]->integer < 0 || list.items[index]->text.size() > kLongestName)
    damaged_file(file, "its pickle describes a tensor wrongly");
  return *list.items[index];
}

Shape counts(const Value& list, const Path& file) {
  if (list.items.size() > kMostAxes) damaged_file(file, "its pickle has a tensor with too many axes");
  Shape shape;
  for (std::size_t i = 0; i < list.items.size(); ++i)
    shape.push_back(item(list, i, Kind::Integer, file).integer);
  return shape;
}

struct View {
  std::string storage;
  Encoding encoding;
  Index offset = 0;  // this and the rest count elements
  Shape shape;
  Shape strides;

  // From the first element to the last, or -1 if that overflows.
  [[nodiscard]] Index extent() const {
    if (std::ranges::contains(shape, 0)) return 0;
    Index total = 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      Index reach = 0;
      if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
          __builtin_add_overflow(total, reach, &total))
        return -1;
    }
    return total;
  }

  [[nodiscard]] bool fits(Index storage_bytes) const {
    const Index room = storage_bytes / size_of(encoding.held);
    if (storage_bytes < 0 || strides.size() != shape.size() || checked_bytes({DType::F64, shape}) < 0)
      return false;
    return extent() >= 0 && (extent() == 0 || extent() <= room - offset) &&
           element_count(shape) <= std::max(room, kLargestBroadcast);
  }

  [[nodiscard]] bool is_row_major() const {
    const Shape dense = row_major_strides(shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      if (shape[axis] != 1 && strides[axis] != dense[axis]) return false;
    return true;
  }

  [[nodiscard]] Array read(const TorchStorages& storages) const {
    if (extent() == 0) return {encoding.presented(), shape};
    const Array elements =
        storages.read(storage, offset * size_of(encoding.held), {encoding.held, {extent()}});
    if (is_row_major()) return encoding.decode(elements.reshape(shape));
    const Array dense(encoding.held, shape);
    copy_strided(elements, strides, dense);
    return encoding.decode(dense);
  }
};

// `arguments` are (storage, offset, shape, strides, requires_grad, hooks), and in version 3 the type.
View view_of(const Value& arguments, bool names_type, std::string_view name, const Path& file) {
  const TorchStorage storage = TorchStorage::of(item(arguments, 0, Kind::Persistent, file), file);
  const std::string type = names_type ? item(arguments, 6, Kind::Global, file).global_name() : storage.type;
  return {storage.key, encoding_of(type, name, file), item(arguments, 1, Kind::Integer, file).integer,
          counts(item(arguments, 2, Kind::List, file), file),
          counts(item(arguments, 3, Kind::List, file), file)};
}

// Nothing for a value that is no tensor. Parameters and subclasses wrap the call that makes theirs.
std::optional<View> find_view(const Value& value, std::string_view name, const Path& file) {
  if (value.kind != Kind::Call) return std::nullopt;
  const Value* function = value.items[0];
  const Value* arguments = value.items[1];
  for (int wrappers = 0; wrappers < kMostWrappers; ++wrappers) {
    const std::string called = function->global_name();
    if (called.starts_with("torch._utils._rebuild_tensor"))
      return view_of(*arguments, called.ends_with("_v3"), name, file);
    if (called.starts_with("torch._utils._rebuild_parameter")) {
      const Value& inner = item(*arguments, 0, Kind::Call, file);
      function = inner.items[0];
      arguments = inner.items[1];
    } else if (called == "torch._tensor._rebuild_from_type_v2") {
      function = &item(*arguments, 0, Kind::Global, file);
      arguments = &item(*arguments, 2, Kind::List, file);
    } else if (called.starts_with("torch._utils._rebuild_")) {
      fail<InputError>(
          "{}: tensor {} is quantised, sparse or without data ({}), and Brume reads only plain ones.",
          file.string(), name, called);
    } else {
      return std::nullopt;
    }
  }
  damaged_file(file, "its pickle wraps a tensor in itself");
}

const Value& state_of(const Pickle& pickle) {
  const Value& root = pickle.root();
  for (std::size_t i = 0; root.kind == Kind::Dictionary && i < root.items.size(); i += 2) {
    const Value& inner = *root.items[i + 1];
    if (root.items[i]->text == "state_dict" && inner.kind == Kind::Dictionary && !inner.items.empty())
      return inner;
  }
  return root;
}

// Keys and values in turn. The outer ones come last, so that they win.
std::vector<const Value*> entries_of(const Value& state, bool nested) {
  constexpr std::size_t kMostInnerItems = 1024;  // one dictionary may be listed any number of times
  std::vector<const Value*> entries;
  if (state.kind != Kind::Dictionary) return entries;
  for (const Value* value : state.items)
    if (nested && value->kind == Kind::Dictionary && entries.size() + value->items.size() <= kMostInnerItems)
      entries.append_range(value->items);
  entries.append_range(state.items);
  return entries;
}

}  // namespace

// The id is ("storage", class, key, device, size).
TorchStorage TorchStorage::of(const Value& persistent, const Path& file) {
  const Value& id = *persistent.items.front();
  return {std::string(item(id, 2, Kind::Text, file).text), item(id, 1, Kind::Global, file).global_name(),
          item(id, 4, Kind::Integer, file).integer};
}

Index TorchStorage::bytes(const Path& file) const {
  return checked_bytes({encoding_of(type, "storage " + key, file).held, {size}});
}

StoredTensors torch_tensors(const Pickle& pickle, const TorchStorages& storages, const Path& file,
                            bool nested) {
  StoredTensors stored{.where = file};
  const auto views = std::make_shared<std::map<std::string, View>>();
  const std::vector<const Value*> entries = entries_of(state_of(pickle), nested);
  for (std::size_t i = 0; i < entries.size(); i += 2) {
    if (entries[i]->text.size() > kLongestName) damaged_file(file, "its pickle has an overlong name");
    const std::string name(entries[i]->text);
    const std::optional<View> view = find_view(*entries[i + 1], name, file);
    if (!view) continue;
    if (!view->fits(storages.bytes(view->storage)))
      damaged_file(file, std::format("the data of tensor {} is missing or too short", name));
    stored.types[name] = {view->encoding.presented(), view->shape};
    (*views)[name] = *view;
  }
  if (views->empty()) {
    fail<InputError>(
        "{} holds no dictionary of tensors. Save the model's state_dict(), or a safetensors file.",
        file.string());
  }
  stored.read = [views, storages](const std::string& name) { return views->at(name).read(storages); };
  return stored;
}

}  // namespace brume
