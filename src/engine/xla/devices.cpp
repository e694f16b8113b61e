#include "engine/xla/devices.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace brume::xla {
namespace {

PJRT_Buffer_Type element_type(DType dtype) {
  constexpr std::array kTypes{PJRT_Buffer_Type_F32, PJRT_Buffer_Type_BF16, PJRT_Buffer_Type_S32,
                              PJRT_Buffer_Type_U32, PJRT_Buffer_Type_PRED, PJRT_Buffer_Type_F16,
                              PJRT_Buffer_Type_F64, PJRT_Buffer_Type_S64,  PJRT_Buffer_Type_U8};
  return kTypes.at(std::to_underlying(dtype));
}

Shape byte_strides(const TensorType& type) {
  Shape strides = row_major_strides(type.shape);
  for (Index& stride : strides) stride *= size_of(type.dtype);
  return strides;
}

Index offset_of(const Shape& place, const Shape& strides) {
  return std::inner_product(place.begin(), place.end(), strides.begin(), Index{0});
}

// Copies a shard into its place, in runs of the axes that it spans.
void paste(const Array& shard, const Array& whole, const Shape& origin) {
  const Shape strides = byte_strides(whole.type());
  std::size_t outer = origin.size() - 1;
  while (outer > 0 && shard.shape()[outer] == whole.shape()[outer]) --outer;
  const Index run = shard.shape()[outer] * strides[outer];
  for (Index done = 0; done < shard.type().bytes(); done += run) {
    Shape place = origin;
    for (Index rest = done / run, axis = static_cast<Index>(outer) - 1; axis >= 0;
         rest /= shard.shape()[axis--])
      place[axis] += rest % shard.shape()[axis];
    std::ranges::copy(shard.bytes().subspan(done, run), whole.bytes().data() + offset_of(place, strides));
  }
}

// Shards on their way to the host. It outlives the copies, which write into its arrays.
class Download {
 public:
  Download(const Plugin& plugin, TensorType type) : plugin_(&plugin), type_(std::move(type)) {}
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download() {
    for (const auto& [origin, part] : parts_) plugin_->wait_quietly(part.arrival.get());
  }

  void add(PJRT_Buffer* shard, const TensorType& type, const Shape& origin) {
    if (parts_.contains(origin)) return;  // a copy of one that is coming
    const Array values(type.dtype, type.shape);
    const Shape order(std::from_range,
                      std::views::iota(Index{0}, std::ssize(type.shape)) | std::views::reverse);
    // A TPU would otherwise hand over its own tiled layout.
    PJRT_Buffer_MemoryLayout row_major{
        .struct_size = PJRT_Buffer_MemoryLayout_STRUCT_SIZE,
        .tiled = {PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE, nullptr, order.data(), order.size()},
        .type = PJRT_Buffer_MemoryLayout_Type_Tiled};
    const auto copy = plugin_->call(&PJRT_Api::PJRT_Buffer_ToHostBuffer, {.src = shard,
                                                                          .host_layout = &row_major,
                                                                          .dst = values.bytes().data(),
                                                                          .dst_size = values.bytes().size()});
    parts_[origin] = {values, plugin_->own(copy.event, &PJRT_Api::PJRT_Event_Destroy)};
  }

  [[nodiscard]] bool has_arrived() const {
    return std::ranges::all_of(std::views::values(parts_), [&](const Part& part) {
      return plugin_->call(&PJRT_Api::PJRT_Event_IsReady, {.event = part.arrival.get()}).is_ready;
    });
  }

  [[nodiscard]] Array get() const {
    for (const auto& [origin, part] : parts_)
      plugin_->call(&PJRT_Api::PJRT_Event_Await, {.event = part.arrival.get()});
    if (parts_.size() == 1) return parts_.begin()->second.values;
    const Array whole(type_.dtype, type_.shape);
    for (const auto& [origin, part] : parts_) paste(part.values, whole, origin);
    return whole;
  }

 private:
  struct Part {
    Array values;
    std::shared_ptr<PJRT_Event> arrival;
  };

  const Plugin* plugin_;
  TensorType type_;
  std::map<Shape, Part> parts_;  // by their origins
};

}  // namespace

Devices::Devices(const Plugin& plugin, PJRT_Client* client, const Placement& placement)
    : plugin_(&plugin), client_(client), mesh_(placement.mesh) {
  for (const Chip& chip : placement.chips)
    devices_.push_back(
        plugin.call(&PJRT_Api::PJRT_Client_LookupDevice, {.client = client, .id = static_cast<int>(chip.id)})
            .device);
}

Buffer Devices::upload(const Array& values, const Sharding& sharding) const {
  Buffer buffer{values.type(), sharding};
  const Shape shape = mesh_.shard_type(values.type(), sharding).shape;
  const Shape strides = byte_strides(values.type());
  for (const auto& [number, device] : std::views::enumerate(devices_)) {
    const Index offset = offset_of(mesh_.shard_origin(values.shape(), sharding, number), strides);
    const auto copy =
        plugin_->call(&PJRT_Api::PJRT_Client_BufferFromHostBuffer,
                      {.client = client_,
                       .data = values.bytes().data() + offset,
                       .type = element_type(values.dtype()),
                       .dims = shape.data(),
                       .num_dims = shape.size(),
                       .byte_strides = strides.data(),
                       .num_byte_strides = strides.size(),
                       .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall,
                       .device = device});
    plugin_->call(&PJRT_Api::PJRT_Event_Destroy, {.event = copy.done_with_host_buffer});
    buffer.shards.push_back(plugin_->own(copy.buffer, &PJRT_Api::PJRT_Buffer_Destroy));
  }
  return buffer;
}

Reading Devices::download(const Buffer& buffer) const {
  const auto download = std::make_shared<Download>(*plugin_, buffer.type);
  for (const auto& [number, shard] : std::views::enumerate(buffer.shards))
    download->add(shard.get(), mesh_.shard_type(buffer.type, buffer.sharding),
                  mesh_.shard_origin(buffer.type.shape, buffer.sharding, number));
  return {[download] { return download->has_arrived(); }, [download] { return download->get(); }};
}

std::optional<Index> Devices::capacity() const try {
  const auto stats = plugin_->call(&PJRT_Api::PJRT_Device_MemoryStats, {.device = devices_[0]});
  return stats.bytes_limit_is_set ? std::optional(stats.bytes_limit) : std::nullopt;
} catch (const PluginError&) {
  return std::nullopt;  // the CPU's plugin keeps no count
}

}  // namespace brume::xla
