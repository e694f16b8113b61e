#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/array.h"
#include "engine/mesh.h"

namespace brume {

class Graph;

// The bytes that a program needs on each device.
struct Footprint {
  std::map<std::string, Index> buffers;  // its inputs and outputs
  Index scratch = 0;                     // for the values between them
};

// A compiled graph. It must not outlive its engine.
class Program {
 public:
  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  virtual ~Program() = default;

  // Reads the buffers that the graph's inputs name, and sets those that its outputs name. It may return
  // before the work is done: reading a result waits.
  virtual void run() = 0;

  [[nodiscard]] virtual Footprint footprint() const = 0;
};

// A copy of a buffer that may still be on its way to the host.
struct Reading {
  std::function<bool()> has_arrived;
  std::function<Array()> get;  // waits
};

// Bytes on each device.
struct MemoryUse {
  Index buffers = 0;
  std::optional<Index> capacity;  // what the run may use; unknown where devices share the host's memory
};

// Hardware that holds named buffers and runs graphs on them. For one thread at a time.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  [[nodiscard]] virtual std::string describe() const = 0;  // "CPU, 2 threads, AVX-512 with bfloat16"
  [[nodiscard]] virtual Mesh mesh() const { return {}; }

  // The program does not refer to the graph, and its buffers need not exist until it runs.
  [[nodiscard]] virtual std::unique_ptr<Program> compile(const Graph& graph) = 0;

  // These two create the buffer or replace it. Each device gets the part that `axes` gives it. A program that
  // names other axes divides the buffer anew, through the host.
  virtual void write(const std::string& name, const Array& values, const AxisNames& axes = {}) = 0;
  virtual void write_zeros(const std::string& name, const TensorType& type, const AxisNames& axes = {}) = 0;

  [[nodiscard]] virtual Reading start_reading(
      const std::string& name) = 0;                   // its value after the runs so far
  virtual void release(std::string_view prefix) = 0;  // every buffer whose name starts so
  [[nodiscard]] virtual MemoryUse memory() const = 0;

  [[nodiscard]] Array read(const std::string& name) { return start_reading(name).get(); }

  void write_all(const Arrays& arrays) {
    for (const auto& [name, values] : arrays) write(name, values);
  }
};

}  // namespace brume
