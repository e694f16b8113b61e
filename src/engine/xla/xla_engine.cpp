#include "engine/xla/xla_engine.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "engine/memory.h"
#include "engine/xla/compiler.h"
#include "engine/xla/devices.h"
#include "engine/xla/startup.h"

namespace brume::xla {
namespace {

std::vector<PJRT_DeviceDescription*> descriptions_of(const Plugin& plugin, PJRT_Client* client) {
  const auto all = plugin.call(&PJRT_Api::PJRT_Client_Devices, {.client = client});
  std::vector<PJRT_DeviceDescription*> descriptions;
  for (PJRT_Device* device : std::span(all.devices, all.num_devices)) {
    if (!plugin.call(&PJRT_Api::PJRT_Device_IsAddressable, {.device = device}).is_addressable)
      fail<InputError>("The {} devices belong to several hosts, and Brume runs on one.", all.num_devices);
    descriptions.push_back(
        plugin.call(&PJRT_Api::PJRT_Device_GetDescription, {.device = device}).device_description);
  }
  return descriptions;
}

class XlaEngine final : public Engine {
 public:
  explicit XlaEngine(const XlaSettings& settings)
      : plugin_(&start_plugin(settings)),
        client_(start_client(*plugin_, settings)),
        compiler_(*plugin_, settings, client_.get(), nullptr, descriptions_of(*plugin_, client_.get())),
        devices_(*plugin_, client_.get(), compiler_.placement()) {}

  [[nodiscard]] std::string describe() const override {
    return compiler_.placement().describe() + ", through XLA";
  }
  [[nodiscard]] Mesh mesh() const override { return compiler_.placement().mesh; }

  std::unique_ptr<Program> compile(const Graph& graph) override {
    Executable executable =
        explained("compiling " + graph.name(), {}, [&] { return compiler_.compile(graph); });
    return std::make_unique<XlaProgram>(*this, graph.name(), std::move(executable));
  }

  void write(const std::string& name, const Array& values, const AxisNames& axes) override {
    buffers_.erase(name);  // first, so that the device never holds both
    const Sharding sharding = mesh().sharding_of(values.shape(), axes);
    const Footprint need{{{name, mesh().shard_type(values.type(), sharding).bytes()}}};
    buffers_[name] = explained("loading " + name, need, [&] { return devices_.upload(values, sharding); });
  }

  void write_zeros(const std::string& name, const TensorType& type, const AxisNames& axes) override {
    write(name, Array(type.dtype, type.shape), axes);
  }

  Reading start_reading(const std::string& name) override {
    // A program that ran out of memory may say so only now.
    const auto explain = [this](const auto& action) { return explained(last_name_, last_need_, action); };
    Reading reading = explain([&] { return devices_.download(existing(name)); });
    reading.get = [explain, get = std::move(reading.get)] { return explain(get); };
    return reading;
  }

  void release(std::string_view prefix) override {
    std::erase_if(buffers_, [&](const auto& entry) { return entry.first.starts_with(prefix); });
  }

  [[nodiscard]] MemoryUse memory() const override { return {total_bytes(resident()), devices_.capacity()}; }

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

  Buffer& existing(const std::string& name) {
    const auto found = buffers_.find(name);
    if (found == buffers_.end()) fail("The engine has no buffer named {}.", name);
    return found->second;
  }

  [[nodiscard]] Footprint resident() const {
    Footprint footprint;
    for (const auto& [name, buffer] : buffers_)
      footprint.buffers[name] = mesh().shard_type(buffer.type, buffer.sharding).bytes();
    return footprint;
  }

  // Puts the plugin's errors in the user's terms. `need` is what the action takes beside what is resident.
  template <class Action>
  std::invoke_result_t<Action> explained(const std::string& what, const Footprint& need,
                                         const Action& action) const try {
    return action();
  } catch (const PluginError& problem) {
    const std::string_view message = problem.what();
    if (problem.code != PJRT_Error_Code_RESOURCE_EXHAUSTED)
      fail("The XLA plugin failed in {}: {:.2000}", what, message);
    refuse_for_memory(what, total_bytes(combined(std::array{resident(), need})), devices_.capacity(),
                      message.substr(0, message.find('\n')));
  }

  const Buffer& argument(const Port& port) {
    Buffer& buffer = existing(port.buffer);
    if (buffer.type != port.type)
      fail("The buffer {} is {}, but a program reads it as {}.", port.buffer, to_string(buffer.type),
           to_string(port.type));
    if (buffer.sharding != port.sharding)
      buffer = devices_.upload(devices_.download(buffer).get(), port.sharding);
    return buffer;
  }

  void execute(const Executable& executable) {
    const Index count = mesh().devices();
    std::vector<Buffer> held;
    std::vector<std::vector<PJRT_Buffer*>> arguments(count);
    for (const Port& port : executable.inputs)
      for (const auto& [list, shard] : std::views::zip(arguments, held.emplace_back(argument(port)).shards))
        list.push_back(shard.get());
    // What the outputs replace is freed first, so that they can take its place.
    for (const Port& port : executable.outputs) buffers_.erase(port.buffer);

    std::vector results(count, std::vector<PJRT_Buffer*>(executable.outputs.size()));
    const auto starts = [](auto& lists) {
      return std::vector<PJRT_Buffer**>(std::from_range, std::views::transform(lists, std::ranges::data));
    };
    Plugin::Padded<PJRT_ExecuteOptions> options({});
    plugin_->call(&PJRT_Api::PJRT_LoadedExecutable_Execute, {.executable = executable.loaded.get(),
                                                             .options = &options.args,
                                                             .argument_lists = starts(arguments).data(),
                                                             .num_devices = arguments.size(),
                                                             .num_args = executable.inputs.size(),
                                                             .output_lists = starts(results).data()});
    for (const auto& [i, port] : std::views::enumerate(executable.outputs)) {
      Buffer& buffer = buffers_[port.buffer] = {port.type, port.sharding};
      for (const auto& list : results)
        buffer.shards.push_back(plugin_->own(list[i], &PJRT_Api::PJRT_Buffer_Destroy));
    }
  }

  const Plugin* plugin_;
  std::shared_ptr<PJRT_Client> client_;
  Compiler compiler_;
  Devices devices_;
  std::map<std::string, Buffer> buffers_;
  std::string last_name_ = "reading a buffer";  // of the program that ran last
  Footprint last_need_;
};

}  // namespace
}  // namespace brume::xla

std::unique_ptr<brume::Engine> brume::make_xla_engine(const XlaSettings& settings) {
  return std::make_unique<xla::XlaEngine>(settings);
}
