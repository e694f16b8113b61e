#pragma once

#include <gmock/gmock.h>

#include "base/safetensors.h"
#include "support/files.h"

namespace brume::testing {

struct Outcome {
  int status;
  std::string output;  // both streams
};

// Runs the real program in a folder of its own, which holds a tiny model, `photos` and `tiny.yml` for them.
class CommandLine : public ::testing::Test {
 protected:
  CommandLine();

  void use_model(const std::string& name);                        // another of the fixtures, in place of sd1
  [[nodiscard]] Array sampled(const std::string& options) const;  // the final latents, for tiny.yml

  [[nodiscard]] Outcome shell(const std::string& command) const;  // in which $brume is the program
  [[nodiscard]] Outcome brume(const std::string& arguments) const { return shell("$brume " + arguments); }
  std::string succeed(const std::string& arguments) const;
  [[nodiscard]] Index peak_memory(const std::string& arguments) const;  // resident bytes; it must succeed
  [[nodiscard]] ::testing::AssertionResult is_refused(const std::string& arguments,
                                                      std::initializer_list<std::string_view> phrases) const;

  [[nodiscard]] Arrays tensors(const Path& file) const { return SafetensorsFile(folder_ / file).read_all(); }
  [[nodiscard]] Arrays unet_of(const std::string& run) const;
  [[nodiscard]] std::vector<double> metric(const std::string& run, const std::string& name) const;

  TempFolder folder_;

 private:
  [[nodiscard]] std::string line_for(const std::string& command) const;
};

// The relative error of all tensors taken together.
[[nodiscard]] double difference(const Arrays& actual, const Arrays& expected);

}  // namespace brume::testing
