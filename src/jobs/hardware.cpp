#include "jobs/hardware.h"

#include "base/error.h"
#include "engine/native/native_engine.h"

namespace brume {

std::unique_ptr<Engine> make_engine(const Options& options) {
  using enum Options::Hardware;
  if (options.hardware == Gpu || options.hardware == Tpu || options.engine == Options::Engine::Xla) {
    fail<InputError>(
        "This version of Brume runs only on CPUs, with its native engine. Set hardware=cpu and "
        "engine=native.");
  }
  return make_native_engine();
}

}  // namespace brume
