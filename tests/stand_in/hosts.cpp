// Several hosts. Each process has all the devices of the CPU's plugin, and lets its client use only its own.
// For a program that spans hosts, they exchange their arguments through the client's store, and each runs it
// whole.
#include <algorithm>
#include <csignal>
#include <filesystem>
#include <format>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "stand_in.h"

namespace stand_in {
namespace {

constexpr int kPatience = 120'000;  // milliseconds

PJRT_Api alone;                  // as it is for one host
PJRT_Client_Create_Args client;  // with the callbacks

// An error is the address of its code.
PJRT_CallbackError make_error = [](PJRT_Error_Code code, const char* /*message*/, std::size_t /*size*/) {
  static PJRT_Error_Code last;
  return reinterpret_cast<PJRT_Error*>(&(last = code));
};

struct Answer {
  PJRT_Error_Code code{};
  std::string value;
};

template <class Args>
Answer ask(PJRT_Error* (*callback)(Args*), Args args, const std::string& key) {
  args.key = key.data();
  args.key_size = key.size();
  args.callback_error = &make_error;
  if (PJRT_Error* error = callback(&args)) return {*reinterpret_cast<PJRT_Error_Code*>(error)};
  Answer answer;
  if constexpr (requires { args.value_deleter_callback; }) {
    answer.value.assign(args.value, args.value_size);
    args.value_deleter_callback(args.value);
  }
  return answer;
}

void put(const std::string& key, const std::string& value) {
  const Answer answer =
      ask(client.kv_put_callback,
          {.value = value.data(), .value_size = value.size(), .user_arg = client.kv_put_user_arg}, key);
  require(answer.code == PJRT_Error_Code{}, "a key can be set");
}

Answer get(const std::string& key, int milliseconds = kPatience) {
  return ask(client.kv_get_callback, {.timeout_in_ms = milliseconds, .user_arg = client.kv_get_user_arg},
             key);
}

Answer try_get(const std::string& key) {
  return ask(client.kv_try_get_callback, {.user_arg = client.kv_try_get_user_arg}, key);
}

int id_of(PJRT_DeviceDescription* description) {
  return call(&PJRT_Api::PJRT_DeviceDescription_Id, {.device_description = description}).id;
}

int id_of(PJRT_Device* device) {
  return id_of(call(&PJRT_Api::PJRT_Device_GetDescription, {.device = device}).device_description);
}

int host_of(int id) {
  const auto [x, y, z, slices] = numbers_in<4>("STAND_IN_GRID");
  return static_cast<int>(id * numbers_in<2>("STAND_IN_HOST")[1] / (x * y * z * slices));
}

bool is_own(PJRT_Device* device) { return host_of(id_of(device)) == numbers_in<2>("STAND_IN_HOST")[0]; }

void print_options() {
  std::string text;
  for (const PJRT_NamedValue& option : std::span(client.create_options, client.num_options)) {
    text += std::format(" {}", std::string_view(option.name, option.name_size));
    if (option.type == PJRT_NamedValue_kInt64) text += std::format("={}", option.int64_value);
    if (option.type == PJRT_NamedValue_kInt64List)
      text += std::format("={}", std::span(option.int64_array_value, option.value_size));
  }
  std::println(stderr, "stand-in: options{}.", text);
}

void meet_hosts() {
  const auto [host, hosts] = numbers_in<2>("STAND_IN_HOST");
  const auto key_of = [](std::int64_t number) { return std::format("host/{}", number); };
  const auto value_of = [&](std::int64_t number) { return key_of(number) + '\0' + "\n\xff"; };
  require(try_get(key_of(host)).code == PJRT_Error_Code_NOT_FOUND, "the store starts empty");
  require(get(key_of(host), 20).code == PJRT_Error_Code_DEADLINE_EXCEEDED, "a wait runs out");
  put(key_of(host), value_of(host));
  for (std::int64_t other = 0; other < hosts; ++other) {
    require(get(key_of(other), -1).value == value_of(other), "a wait ends with the value");
    require(try_get(key_of(other)).value == value_of(other), "a look finds the value");
  }
  std::println(stderr, "stand-in: met {} hosts", hosts);
}

PJRT_Error* create_client(PJRT_Client_Create_Args* args) {
  PJRT_Error* error = alone.PJRT_Client_Create(args);
  client = *args;
  print_options();
  if (client.kv_get_callback != nullptr) meet_hosts();
  return error;
}

std::string bytes_of(PJRT_Buffer* shard) {
  std::string bytes(call(&PJRT_Api::PJRT_Buffer_ToHostBuffer, {.src = shard}).dst_size, '\0');
  PJRT_Event* copied =
      call(&PJRT_Api::PJRT_Buffer_ToHostBuffer, {.src = shard, .dst = bytes.data(), .dst_size = bytes.size()})
          .event;
  call(&PJRT_Api::PJRT_Event_Await, {.event = copied});
  call(&PJRT_Api::PJRT_Event_Destroy, {.event = copied});
  return bytes;
}

// Takes a shard of the same type as `like` off the front of the bytes.
PJRT_Buffer* take_shard(std::string_view& bytes, PJRT_Buffer* like, PJRT_Device* device) {
  const auto shape = call(&PJRT_Api::PJRT_Buffer_Dimensions, {.buffer = like});
  const std::size_t size = call(&PJRT_Api::PJRT_Buffer_ToHostBuffer, {.src = like}).dst_size;
  require(bytes.size() >= size, "all hosts run the same program");
  const auto made = call(&PJRT_Api::PJRT_Client_BufferFromHostBuffer,
                         {.client = client.client,
                          .data = bytes.data(),
                          .type = call(&PJRT_Api::PJRT_Buffer_ElementType, {.buffer = like}).type,
                          .dims = shape.dims,
                          .num_dims = shape.num_dims,
                          .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall,
                          .device = device});
  call(&PJRT_Api::PJRT_Event_Destroy, {.event = made.done_with_host_buffer});
  bytes.remove_prefix(size);
  return made.buffer;
}

std::size_t outputs_of(PJRT_LoadedExecutable* loaded) {
  PJRT_Executable* plain =
      call(&PJRT_Api::PJRT_LoadedExecutable_GetExecutable, {.loaded_executable = loaded}).executable;
  const std::size_t count = call(&PJRT_Api::PJRT_Executable_NumOutputs, {.executable = plain}).num_outputs;
  call(&PJRT_Api::PJRT_Executable_Destroy, {.executable = plain});
  return count;
}

PJRT_Error* execute(PJRT_LoadedExecutable_Execute_Args* args) {
  if (std::filesystem::exists(variable("STAND_IN_DIES_WITH"))) std::raise(SIGKILL);
  const auto listed =
      call(&PJRT_Api::PJRT_LoadedExecutable_AddressableDevices, {.executable = args->executable});
  const std::span devices(listed.addressable_devices, listed.num_addressable_devices);
  require(std::cmp_equal(std::ranges::count_if(devices, is_own), args->num_devices),
          "a host runs its own devices");
  if (devices.size() == args->num_devices) return alone.PJRT_LoadedExecutable_Execute(args);

  static int runs = 0;
  const auto key_of = [run = runs++](PJRT_Device* device) {
    return std::format("run/{}/{}", run, id_of(device));
  };
  std::vector<PJRT_Buffer* const*> arguments(devices.size());
  std::vector<PJRT_Buffer**> results(devices.size());
  for (std::size_t i = 0, own = 0; i < devices.size(); ++i) {
    if (!is_own(devices[i])) continue;
    arguments[i] = args->argument_lists[own];
    results[i] = args->output_lists[own++];
    std::string bytes;
    for (PJRT_Buffer* shard : std::span(arguments[i], args->num_args)) bytes += bytes_of(shard);
    put(key_of(devices[i]), bytes);
  }
  std::vector<std::vector<PJRT_Buffer*>> borrowed(devices.size());  // arguments, then results
  for (std::size_t i = 0; i < devices.size(); ++i) {
    if (is_own(devices[i])) continue;
    const Answer answer = get(key_of(devices[i]));
    std::string_view bytes = answer.value;
    for (PJRT_Buffer* like : std::span(args->argument_lists[0], args->num_args))
      borrowed[i].push_back(take_shard(bytes, like, devices[i]));
    require(answer.code == PJRT_Error_Code{} && bytes.empty(), "all hosts run the same program");
    borrowed[i].resize(args->num_args + outputs_of(args->executable));
    arguments[i] = borrowed[i].data();
    results[i] = borrowed[i].data() + args->num_args;
  }
  call(&PJRT_Api::PJRT_LoadedExecutable_Execute, {.executable = args->executable,
                                                  .options = args->options,
                                                  .argument_lists = arguments.data(),
                                                  .num_devices = devices.size(),
                                                  .num_args = args->num_args,
                                                  .output_lists = results.data()});
  for (PJRT_Buffer* shard : std::views::join(borrowed))
    call(&PJRT_Api::PJRT_Buffer_Destroy, {.buffer = shard});
  return nullptr;
}

}  // namespace

void add_hosts(PJRT_Api& api) {
  if (variable("STAND_IN_HOST").empty()) return;
  alone = api;
  api.PJRT_Client_Create = create_client;
  api.PJRT_LoadedExecutable_Execute = execute;
  api.PJRT_Device_IsAddressable = [](PJRT_Device_IsAddressable_Args* args) -> PJRT_Error* {
    args->is_addressable = is_own(args->device);
    return nullptr;
  };
  api.PJRT_DeviceDescription_ProcessIndex =
      [](PJRT_DeviceDescription_ProcessIndex_Args* args) -> PJRT_Error* {
    args->process_index = host_of(id_of(args->device_description));
    return nullptr;
  };
  api.PJRT_Client_BufferFromHostBuffer = [](PJRT_Client_BufferFromHostBuffer_Args* args) {
    require(is_own(args->device), "a host writes to its own devices");
    return cpu->PJRT_Client_BufferFromHostBuffer(args);
  };
}

}  // namespace stand_in
