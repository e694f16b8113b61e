#include "engine/native/native_engine.h"

#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "engine/native/buffer.h"
#include "engine/native/lowering.h"
#include "engine/native/pages.h"

namespace brume::native {
namespace {

// The scratch memory that all programs share. It is as large as the largest living one needs.
class Arena {
 public:
  void add_user(Index bytes) {
    needs_.insert(bytes);
    resize();
  }
  void remove_user(Index bytes) {
    needs_.extract(bytes);
    resize();
  }

  [[nodiscard]] std::byte* start() {
    if (!memory_) memory_ = allocate_pages(bytes_);
    return memory_.get();
  }

 private:
  void resize() {
    const Index wanted = needs_.empty() ? 0 : *needs_.rbegin();
    if (std::exchange(bytes_, wanted) != wanted) memory_.reset();
  }

  std::multiset<Index> needs_;
  Index bytes_ = 0;
  std::shared_ptr<std::byte> memory_;
};

class Buffers {
 public:
  Buffer& existing(const std::string& name) {
    const auto found = all.find(name);
    if (found == all.end()) fail("The engine has no buffer named {}.", name);
    return found->second;
  }

  Buffer& of_type(const std::string& name, const TensorType& type) {
    Buffer& buffer = all.try_emplace(name, type).first->second;
    if (buffer.type() != type) buffer = Buffer(type);
    return buffer;
  }

  std::map<std::string, Buffer, std::less<>> all;
};

class NativeProgram final : public Program {
 public:
  NativeProgram(Plan plan, Buffers& buffers, Arena& arena)
      : plan_(std::move(plan)), buffers_(&buffers), arena_(&arena) {
    frame_.slots.resize(plan_.slots.size());
    arena_->add_user(plan_.arena_bytes);
  }
  ~NativeProgram() override { arena_->remove_user(plan_.arena_bytes); }

  void run() override {
    for (std::size_t i = 0; i < plan_.slots.size(); ++i) frame_.slots[i] = address_of(plan_.slots[i]);
    const FlushDenormals flush;
    for (const Step& step : plan_.steps) step.run(frame_);
  }

  [[nodiscard]] Footprint footprint() const override {
    Footprint footprint{.scratch = plan_.arena_bytes};
    for (const Slot& slot : plan_.slots)
      if (!slot.buffer.empty()) footprint.buffers[slot.buffer] = slot.type.bytes();
    return footprint;
  }

 private:
  std::byte* address_of(const Slot& slot) {
    if (slot.kind == Slot::Kind::Scratch) return arena_->start() + slot.offset;
    if (slot.kind == Slot::Kind::Table) return slot.table.bytes().data();
    if (slot.kind == Slot::Kind::Output) return buffers_->of_type(slot.buffer, slot.type).arranged();
    Buffer& buffer = buffers_->existing(slot.buffer);
    if (buffer.type() != slot.type)
      fail("The buffer {} is {}, but a program reads it as {}.", slot.buffer, to_string(buffer.type()),
           to_string(slot.type));
    return buffer.arranged(slot.packing);
  }

  Plan plan_;
  Frame frame_;
  Buffers* buffers_;
  Arena* arena_;
};

class NativeEngine final : public Engine {
 public:
  explicit NativeEngine(const NativeSettings& settings) : target_{.cpu = detect_cpu()} {
    target_.bfloat16 = settings.bfloat16.value_or(target_.cpu.multiplies_bfloat16);
  }

  [[nodiscard]] std::string describe() const override {
    const Cpu& cpu = target_.cpu;
    return std::format("CPU, {} thread{}, {}{}", cpu.threads, cpu.threads == 1 ? "" : "s", cpu.instructions,
                       target_.bfloat16 ? "" : ", all arithmetic in float32");
  }

  std::unique_ptr<Program> compile(const Graph& graph) override {
    return std::make_unique<NativeProgram>(lower(graph, target_), buffers_, arena_);
  }

  void write(const std::string& name, const Array& values, const AxisNames& /*axes*/) override {
    buffers_.of_type(name, values.type()).assign(values);
  }

  void write_zeros(const std::string& name, const TensorType& type, const AxisNames& /*axes*/) override {
    buffers_.all.insert_or_assign(name, Buffer(type));
  }

  Reading start_reading(const std::string& name) override {
    return {[] { return true; }, [values = buffers_.existing(name).copy()] { return values; }};
  }

  void release(std::string_view prefix) override {
    std::erase_if(buffers_.all, [&](const auto& entry) { return entry.first.starts_with(prefix); });
  }

  [[nodiscard]] MemoryUse memory() const override {
    MemoryUse use;
    for (const auto& [name, buffer] : buffers_.all) use.buffers += buffer.bytes();
    return use;
  }

 private:
  Target target_;
  Buffers buffers_;
  Arena arena_;
};

}  // namespace
}  // namespace brume::native

std::unique_ptr<brume::Engine> brume::make_native_engine(const NativeSettings& settings) {
  return std::make_unique<native::NativeEngine>(settings);
}
