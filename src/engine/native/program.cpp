#include "engine/native/program.h"

#include <future>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/phase.h"
#include "engine/native/cpu.h"

namespace brume::native {
namespace {

class NativeProgram final : public Program {
 public:
  NativeProgram(Plan plan, Shared& shared)
      : plan_(std::make_shared<const Plan>(std::move(plan))), shared_(&shared) {
    frame_.slots.resize(plan_->slots.size());
    for (const Step& step : plan_->steps)
      for (const View& view : step.reads)
        if (view.slot >= 0 && plan_->slots[view.slot].kind == Slot::Kind::Streamed)
          fetches_.push_back(plan_->slots[view.slot].buffer);
    shared_->arena.add_user(plan_->arena_bytes);
  }
  ~NativeProgram() override { shared_->arena.remove_user(plan_->arena_bytes); }

  void run() override {
    const std::shared_ptr<Recording> recording = shared_->recording.lock();
    if (recording) recording->begin_run();
    find_addresses();

    std::size_t fetched = 0;
    std::future<Array> ahead = start_fetch(fetched);
    frame_.fetch = [&] {
      Array values = ahead.get();
      ahead = start_fetch(++fetched);
      return values;
    };

    const std::vector<std::string> prefixes = std::exchange(shared_->to_sum, {});
    const std::vector sums =
        prefixes.empty() ? std::vector<FinishedOutput>{} : finished_outputs(*plan_, prefixes);
    auto next_sum = sums.begin();
    const FlushDenormals flush;
    if (recording) recording->mark();
    for (const auto& [number, step] : std::views::enumerate(plan_->steps)) {
      step.run(frame_);
      if (recording) recording->mark();
      if (number % kStepsInBeat == 0) note_progress();
      for (; next_sum != sums.end() && next_sum->step <= number; ++next_sum) {
        const TensorType& type = plan_->slots[next_sum->slot].type;
        shared_->hosts->start_sum(type.dtype,
                                  {frame_.slots[next_sum->slot], static_cast<std::size_t>(type.bytes())});
      }
    }
    if (!sums.empty()) shared_->hosts->finish_sums();
    if (recording) recording->end_run(plan_, !sums.empty());
  }

  [[nodiscard]] Footprint footprint() const override {
    Footprint footprint{.scratch = plan_->arena_bytes};
    for (const Slot& slot : plan_->slots)
      if (!slot.buffer.empty() && slot.kind != Slot::Kind::Streamed)
        footprint.buffers[slot.buffer] = slot.type.bytes();
    return footprint;
  }

 private:
  static constexpr Index kStepsInBeat = 256;

  [[nodiscard]] std::future<Array> start_fetch(std::size_t number) const {
    if (number == fetches_.size()) return {};
    return std::async(std::launch::async, std::cref(shared_->buffers.streamed(fetches_[number])));
  }

  void find_addresses() {
    // Inputs are checked first, so that a run that is refused leaves no outputs.
    for (const Slot& slot : plan_->slots)
      if (slot.kind == Slot::Kind::Input) std::ignore = address_of(slot);
    // An output may move, and an input may be the same buffer, so no address is kept until after this.
    for (const Slot& slot : plan_->slots)
      if (slot.kind == Slot::Kind::Output) shared_->buffers.of_type(slot.buffer, slot.type).take_back();
    for (std::size_t i = 0; i < plan_->slots.size(); ++i) frame_.slots[i] = address_of(plan_->slots[i]);
  }

  std::byte* address_of(const Slot& slot) {
    if (slot.kind == Slot::Kind::Scratch) return shared_->arena.start(plan_->arena_bytes) + slot.offset;
    if (slot.kind == Slot::Kind::Table) return slot.table.bytes().data();
    if (slot.kind == Slot::Kind::Streamed) return nullptr;
    Buffer& buffer = shared_->buffers.existing(slot.buffer);
    if (buffer.type() != slot.type)
      fail("The buffer {} is {}, but a program reads it as {}.", slot.buffer, to_string(buffer.type()),
           to_string(slot.type));
    return buffer.arranged(slot.packing);
  }

  std::shared_ptr<const Plan> plan_;  // a recording may outlast the program
  Frame frame_;
  std::vector<std::string> fetches_;  // in the order of the steps
  Shared* shared_;
};

}  // namespace

std::unique_ptr<Program> make_program(Plan plan, Shared& shared) {
  return std::make_unique<NativeProgram>(std::move(plan), shared);
}

}  // namespace brume::native
