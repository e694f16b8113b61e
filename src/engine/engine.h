#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/array.h"

namespace brume {

class Graph;

// A compiled graph. It must not outlive its engine.
class Program {
 public:
  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  virtual ~Program() = default;

  // Reads the buffers that the graph's inputs name, and sets those that its outputs name. It may return
  // before the work is done: Engine::read waits.
  virtual void run() = 0;

  [[nodiscard]] virtual Index scratch_bytes() const = 0;  // for values between inputs and outputs
};

struct MemoryUse {
  Index buffers = 0;  // bytes
  Index scratch = 0;  // shared by all programs, so the most that a living one has needed
};

// Hardware that holds named buffers and runs graphs on them. For one thread at a time.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  [[nodiscard]] virtual std::string describe() const = 0;  // "CPU, 2 threads, AVX-512 with bfloat16"

  // The program does not refer to the graph, and its buffers need not exist until it runs.
  [[nodiscard]] virtual std::unique_ptr<Program> compile(const Graph& graph) = 0;

  // These two create the buffer or replace it.
  virtual void write(const std::string& name, const Array& values) = 0;
  virtual void write_zeros(const std::string& name, const TensorType& type) = 0;

  [[nodiscard]] virtual Array read(const std::string& name) = 0;  // a copy
  virtual void release(std::string_view prefix) = 0;              // every buffer whose name starts so
  [[nodiscard]] virtual MemoryUse memory() const = 0;

  void write_all(const Arrays& arrays) {
    for (const auto& [name, values] : arrays) write(name, values);
  }
};

}  // namespace brume
