#include "engine/native/native_engine.h"

#include <format>
#include <map>
#include <mutex>

#include "engine/hosts.h"
#include "engine/native/lowering.h"
#include "engine/native/peak_flops.h"
#include "engine/native/program.h"
#include "engine/native/recording.h"

namespace brume::native {
namespace {

class NativeEngine final : public Engine {
 public:
  explicit NativeEngine(const NativeSettings& settings)
      : target_{.cpu = detect_cpu()}, shared_{.hosts = settings.hosts} {
    target_.bfloat16 = settings.bfloat16.value_or(target_.cpu.multiplies_bfloat16);
  }

  [[nodiscard]] std::string describe() const override {
    const Cpu& cpu = target_.cpu;
    return std::format("CPU, {} thread{}, {}{}", cpu.threads, cpu.threads == 1 ? "" : "s", cpu.instructions,
                       target_.bfloat16 ? "" : ", all arithmetic in float32");
  }

  [[nodiscard]] HostShare share() const override {
    return shared_.hosts != nullptr ? HostShare{shared_.hosts->count(), shared_.hosts->rank()} : HostShare{};
  }

  std::unique_ptr<Program> compile(const Graph& graph) override {
    return make_program(lower(graph, target_), shared_);
  }

  void write(const std::string& name, const Array& values, const AxisNames& /*axes*/) override {
    shared_.buffers.of_type(name, values.type()).assign(values);
  }

  void write_zeros(const std::string& name, const TensorType& type, const AxisNames& /*axes*/) override {
    shared_.buffers.zeros(name, type);
  }

  void write_streamed(const std::string& name, const std::function<Array()>& fetch,
                      const AxisNames& /*axes*/) override {
    shared_.buffers.set_streamed(name, fetch);
  }

  void sum_next(const std::vector<std::string>& prefixes) override {
    if (shared_.hosts != nullptr) shared_.to_sum = prefixes;
  }

  Reading start_reading(const std::string& name) override {
    return {[] { return true; }, [values = shared_.buffers.existing(name).copy()] { return values; }};
  }

  std::vector<Loan> lend(const std::string& name, Index turn) override {
    if (turn % share().count != share().index) return {};
    Array values = shared_.buffers.existing(name).lend();
    return {{Shape(values.shape().size()), values.type(), false, [values] { return values; }}};
  }

  void release(std::string_view prefix) override { shared_.buffers.release(prefix); }
  void release_scratch() override { shared_.arena.release(); }

  [[nodiscard]] MemoryUse memory() const override {
    return {.buffers = shared_.buffers.bytes(), .scratch = shared_.arena.touched()};
  }
  [[nodiscard]] std::map<std::string, Index> live_buffers() const override { return shared_.buffers.sizes(); }

  [[nodiscard]] std::optional<double> peak_flops(DType dtype) override {
    static std::mutex mutex;
    static std::map<DType, double> measured;
    if (dtype != DType::F32 && dtype != DType::BF16) return std::nullopt;
    if (!target_.bfloat16 || !target_.cpu.multiplies_bfloat16) dtype = DType::F32;
    const std::scoped_lock lock(mutex);
    if (!measured.contains(dtype)) {
      NativeEngine spare({});
      measured.emplace(dtype, measure_peak_flops(spare, dtype, target_.cpu.threads));
    }
    return measured.at(dtype);
  }

  [[nodiscard]] std::shared_ptr<Profiling> start_profiling() override {
    auto recording = std::make_shared<Recording>();
    shared_.recording = recording;
    return recording;
  }

 private:
  Target target_;
  Shared shared_;
};

}  // namespace
}  // namespace brume::native

std::unique_ptr<brume::Engine> brume::make_native_engine(const NativeSettings& settings) {
  return std::make_unique<native::NativeEngine>(settings);
}
