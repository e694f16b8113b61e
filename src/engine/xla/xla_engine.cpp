#include "engine/xla/xla_engine.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <tuple>
#include <utility>

#include "base/phase.h"
#include "engine/memory.h"
#include "engine/xla/compiler.h"
#include "engine/xla/devices.h"
#include "engine/xla/profiler.h"
#include "engine/xla/startup.h"

namespace brume::xla {
namespace {

// A started plugin, which the engine of the whole mesh shares with that of this host's devices.
struct Client {
  explicit Client(const XlaSettings& settings)
      : plugin(&start_plugin(settings)),
        peers(settings.hosts != nullptr ? std::make_shared<Peers>(*settings.hosts) : nullptr),
        handle(start_client(*plugin, settings, peers.get())) {}

  [[nodiscard]] std::vector<PJRT_DeviceDescription*> descriptions(bool only_own) const {
    const auto all = plugin->call(&PJRT_Api::PJRT_Client_Devices, {.client = handle.get()});
    std::vector<PJRT_DeviceDescription*> found;
    for (PJRT_Device* device : std::span(all.devices, all.num_devices)) {
      if (!only_own || plugin->call(&PJRT_Api::PJRT_Device_IsAddressable, {.device = device}).is_addressable)
        found.push_back(
            plugin->call(&PJRT_Api::PJRT_Device_GetDescription, {.device = device}).device_description);
    }
    return found;
  }

  const Plugin* plugin;
  std::shared_ptr<Peers> peers;
  std::shared_ptr<PJRT_Client> handle;
};

void check_hosts(const Placement& placement, const Hosts* hosts) {
  const Index processes = hosts != nullptr ? hosts->count() : 1;
  if (placement.hosts() == processes) return;
  fail<InputError>(
      "The job has {} process{}, but the plugin finds {} devices on {} host{}. Start the same command once "
      "on each host of the slices, through XPK, srun or mpirun and without skip_jax_distributed_system.",
      processes, processes == 1 ? "" : "es", placement.chips.size(), placement.hosts(),
      placement.hosts() == 1 ? "" : "s");
}

class XlaEngine final : public Engine {
 public:
  // On this host's devices, or on all.
  XlaEngine(Client client, const XlaSettings& settings, bool is_local)
      : client_(std::move(client)),
        compiler_(*client_.plugin, settings, client_.handle.get(), nullptr, client_.descriptions(is_local),
                  is_local ? nullptr : client_.peers.get()),
        devices_(*client_.plugin, client_.handle.get(), compiler_.placement()),
        share_(compiler_.placement().share_of(devices_.host())),
        capacity_(devices_.capacity()) {
    if (is_local) return;
    check_hosts(compiler_.placement(), settings.hosts);
    if (settings.hosts == nullptr) return;
    // What depends on the memory must come out the same on all hosts.
    for (const std::string& bytes : client_.peers->gather(std::to_string(capacity_.value_or(0))))
      if (capacity_) capacity_ = std::min<Index>(*capacity_, std::stoll(bytes));
    XlaSettings own = settings;
    own.mesh = {compiler_.placement().mesh_of(devices_.host()).sizes};
    local_ = std::make_unique<XlaEngine>(client_, own, /*is_local=*/true);
  }

  [[nodiscard]] std::string describe() const override {
    return compiler_.placement().describe() + ", through XLA";
  }
  [[nodiscard]] Mesh mesh() const override { return compiler_.placement().mesh; }
  [[nodiscard]] HostShare share() const override { return share_; }
  [[nodiscard]] Engine& local() override { return local_ ? *local_ : *this; }

  std::unique_ptr<Program> compile(const Graph& graph) override {
    Executable executable =
        explained("compiling " + graph.name(), {}, [&] { return compiler_.compile(graph); });
    return std::make_unique<XlaProgram>(*this, graph.name(), std::move(executable));
  }

  void write(const std::string& name, const Array& values, const AxisNames& axes) override {
    upload(name, values, axes, /*on_host=*/false);
  }

  void write_zeros(const std::string& name, const TensorType& type, const AxisNames& axes) override {
    write(name, Array(type.dtype, type.shape), axes);
  }

  void write_streamed(const std::string& name, const std::function<Array()>& fetch,
                      const AxisNames& axes) override {
    upload(name, fetch(), axes, /*on_host=*/compiler_.platform() != Platform::Cpu);
  }

  Reading start_reading(const std::string& name) override {
    // A program that ran out of memory may say so only now.
    const auto explain = [this](const auto& action) { return explained(last_name_, last_need_, action); };
    Reading reading = explain([&] { return download(buffers_.at(name)); });
    reading.get = [explain, get = std::move(reading.get)] { return explain(get); };
    return reading;
  }

  std::vector<Loan> lend(const std::string& name, Index turn) override {
    return explained(last_name_, last_need_, [&] { return devices_.lend(buffers_.at(name), turn); });
  }

  void release(std::string_view prefix) override { buffers_.release(prefix); }

  [[nodiscard]] MemoryUse memory() const override {
    return {.buffers = buffers_.total_device_bytes(), .capacity = capacity_, .peak = devices_.peak_bytes()};
  }

  [[nodiscard]] std::optional<double> peak_flops(DType dtype) override { return compiler_.peak_flops(dtype); }
  [[nodiscard]] std::shared_ptr<Profiling> start_profiling() override {
    return start_profiler(*client_.plugin);
  }

  [[nodiscard]] std::map<std::string, Index> live_buffers() const override {
    std::map<std::string, Index> sizes = buffers_.device_bytes();
    if (local_)
      for (const auto& [name, bytes] : local_->live_buffers()) sizes["local/" + name] = bytes;
    return sizes;
  }

 private:
  class XlaProgram final : public Program {
   public:
    XlaProgram(XlaEngine& engine, std::string name, Executable executable)
        : engine_(&engine), name_(std::move(name)), executable_(std::move(executable)) {}

    void run() override {
      engine_->last_name_ = name_;
      engine_->last_need_ = {.scratch = executable_.footprint.scratch};
      engine_->explained(name_, executable_.footprint, [&] { engine_->execute(executable_); });
    }

    [[nodiscard]] Footprint footprint() const override { return executable_.footprint; }

   private:
    XlaEngine* engine_;
    std::string name_;
    Executable executable_;
  };

  // Puts the plugin's errors in the user's terms. `need` is what the action takes beside what is resident.
  template <class Action>
  std::invoke_result_t<Action> explained(const std::string& what, const Footprint& need,
                                         const Action& action) const try {
    return action();
  } catch (const PluginError& problem) {
    const std::string_view message = problem.what();
    if (problem.code != PJRT_Error_Code_RESOURCE_EXHAUSTED)
      fail("The XLA plugin failed in {}: {:.2000}", what, message);
    refuse_for_memory(what, total_bytes(combined(std::array{Footprint{live_buffers()}, need})), capacity_,
                      message.substr(0, message.find('\n')));
  }

  void upload(const std::string& name, const Array& values, const AxisNames& axes, bool on_host) {
    note_progress();
    buffers_.erase(name);  // first, so that the device never holds both
    const Sharding sharding = mesh().sharding_of(values.shape(), axes);
    const Footprint need{{{name, mesh().shard_type(values.type(), sharding).bytes()}}};
    buffers_.put(
        name, explained("loading " + name, need, [&] { return devices_.upload(values, sharding, on_host); }));
  }

  Reading download(const Buffer& buffer) {
    if (devices_.is_whole_on_each_host(buffer)) return devices_.download(buffer);
    const auto key = std::tuple(buffer.type.dtype, buffer.type.shape, buffer.sharding);
    if (!gathers_.contains(key)) gathers_[key] = compiler_.compile_gather(buffer.type, buffer.sharding);
    return devices_.download(launch(gathers_.at(key), {devices_.moved(buffer, /*on_host=*/false)}).front());
  }

  const Buffer& argument(const Port& port) {
    const Buffer& buffer = buffers_.at(port.buffer);
    if (buffer.type != port.type)
      fail("The buffer {} is {}, but a program reads it as {}.", port.buffer, to_string(buffer.type),
           to_string(port.type));
    if (buffer.sharding != port.sharding) {
      buffers_.put(port.buffer, devices_.upload(download(buffer).get(), port.sharding, port.on_host));
    } else if (buffer.on_host != port.on_host) {
      buffers_.put(port.buffer, devices_.moved(buffer, port.on_host));
    }
    return buffers_.at(port.buffer);
  }

  void execute(const Executable& executable) {
    std::vector<Buffer> inputs;
    inputs.reserve(executable.inputs.size());
    for (const Port& port : executable.inputs) inputs.push_back(argument(port));
    // What the outputs replace is freed first, so that they can take its place.
    for (const Port& port : executable.outputs) buffers_.erase(port.buffer);
    for (auto&& [port, output] : std::views::zip(executable.outputs, launch(executable, inputs)))
      buffers_.put(port.buffer, std::move(output));
  }

  // This host's part of a program.
  [[nodiscard]] std::vector<Buffer> launch(const Executable& executable,
                                           const std::vector<Buffer>& inputs) const {
    std::vector<std::vector<PJRT_Buffer*>> arguments(devices_.count());
    for (const Buffer& input : inputs)
      for (const auto& [list, shard] : std::views::zip(arguments, input.shards)) list.push_back(shard.get());
    std::vector results(arguments.size(), std::vector<PJRT_Buffer*>(executable.outputs.size()));
    const auto starts = [](auto& lists) {
      return std::vector<PJRT_Buffer**>(std::from_range, std::views::transform(lists, std::ranges::data));
    };
    const Plugin& plugin = *client_.plugin;
    Plugin::Padded<PJRT_ExecuteOptions> options({});
    plugin.call(&PJRT_Api::PJRT_LoadedExecutable_Execute, {.executable = executable.loaded.get(),
                                                           .options = &options.args,
                                                           .argument_lists = starts(arguments).data(),
                                                           .num_devices = arguments.size(),
                                                           .num_args = inputs.size(),
                                                           .output_lists = starts(results).data()});
    std::vector<Buffer> outputs;
    for (const auto& [i, port] : std::views::enumerate(executable.outputs)) {
      Buffer& buffer = outputs.emplace_back(port.type, port.sharding, port.on_host);
      for (const auto& list : results)
        buffer.shards.push_back(plugin.own(list[i], &PJRT_Api::PJRT_Buffer_Destroy));
    }
    return outputs;
  }

  Client client_;
  Compiler compiler_;
  Devices devices_;
  HostShare share_;
  std::optional<Index> capacity_;
  std::unique_ptr<XlaEngine> local_;  // if there are other hosts
  std::map<std::tuple<DType, Shape, Sharding>, Executable> gathers_;
  Buffers buffers_{compiler_.placement().mesh};
  std::string last_name_ = "reading a buffer";  // of the program that ran last
  Footprint last_need_;
};

}  // namespace
}  // namespace brume::xla

std::unique_ptr<brume::Engine> brume::make_xla_engine(const XlaSettings& settings) {
  if (settings.hosts != nullptr && settings.platform == Platform::Cpu) {
    fail<InputError>(
        "XLA's plugin for CPUs runs on one host, and this job has {}. Set engine=native, without "
        "cpu_device_count or pjrt_plugin.",
        settings.hosts->count());
  }
  enter_phase("starting the devices");
  return std::make_unique<xla::XlaEngine>(xla::Client(settings), settings, /*is_local=*/false);
}
