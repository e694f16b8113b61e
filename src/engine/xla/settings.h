#pragma once

#include <optional>

#include "base/files.h"
#include "engine/mesh.h"

namespace brume {

class Hosts;

enum class Platform : std::uint8_t { Cpu, Gpu, Tpu };

struct AttentionSettings {
  enum class Kernel : std::uint8_t {
    Best,        // cuDNN's where it fits, and otherwise blockwise
    Blockwise,   // plain StableHLO, in memory that is linear in the tokens
    DotProduct,  // holds all the scores
  };
  struct Blocks {
    Index queries = 2048;
    Index keys = 1024;
  };

  Kernel kernel = Kernel::Best;
  bool ring = false;       // under context parallelism, passes keys around instead of exchanging heads
  Index least_tokens = 0;  // fewer queries than this use DotProduct
  Blocks forward;
  Blocks backward;
};

// Of products of float32 operands on accelerators, in StableHLO's terms.
enum class Precision : std::uint8_t { Default, High, Highest };

struct XlaSettings {
  Platform platform = Platform::Cpu;
  std::optional<Path> plugin;  // unset: it is searched for
  Index cpu_devices = 1;
  double memory_fraction = 0.95;  // of each GPU
  MeshRequest mesh;
  AttentionSettings attention;
  Precision precision = Precision::Highest;
  bool deterministic = false;
  Hosts* hosts = nullptr;     // if there are several; it must outlive the engine
  std::optional<Path> cache;  // a folder of compiled programs
};

}  // namespace brume
