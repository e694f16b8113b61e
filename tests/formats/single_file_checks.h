#pragma once

#include <gmock/gmock.h>

#include <cstdlib>

#include "base/environment.h"
#include "base/safetensors.h"
#include "formats/model_source.h"
#include "formats/single_file/writing.h"
#include "support/expect.h"
#include "support/files.h"

namespace brume::testing {

inline constexpr auto kCommit = "0123456789abcdef0123456789abcdef01234567";

inline std::string tiny(const std::string& family) {
  return fixture(family.starts_with("wan/") ? family : "models/" + family);
}

inline void expect_same(const StoredPart& actual, const StoredPart& expected) {
  const StoredTensors ours = actual.tensors();
  const StoredTensors theirs = expected.tensors();
  ASSERT_TRUE(ours.types == theirs.types) << theirs.where;
  for (const auto& [name, type] : theirs.types)
    EXPECT_TRUE(std::ranges::equal(ours.read(name).bytes(), theirs.read(name).bytes())) << name;
}

inline void expect_same(const StoredModel& actual, const StoredModel& expected) {
  EXPECT_EQ(actual.parts.size(), expected.parts.size());
  for (const auto& [which, part] : expected.parts) expect_same(actual.part(which), part);
}

inline Arrays prefixed(const std::string& prefix, const StoredTensors& tensors) {
  Arrays arrays;
  for (const auto& [name, type] : tensors.types) arrays[prefix + name] = tensors.read(name);
  return arrays;
}

inline Arrays below(const std::string& prefix, const Arrays& all) {
  Arrays arrays;
  for (const auto& [name, array] : all)
    if (name.starts_with(prefix)) arrays[name.substr(prefix.size())] = array;
  return arrays;
}

// The Hub is offline, with a cache of the test's own.
class SingleFile : public ::testing::Test {
 protected:
  SingleFile() {
    set_variable("HF_HUB_OFFLINE", "1");
    set_variable("HF_HUB_CACHE", folder_ / "hub");
  }
  void TearDown() override {
    for (const auto& [name, value] : variables_) value ? setenv(name, value->c_str(), 1) : unsetenv(name);
  }

  Path cached(const std::string& owner, const std::string& repository) const {
    const Path root = folder_ / "hub" / std::format("models--{}--{}", owner, repository);
    write_file(root / "refs/main", kCommit);
    std::filesystem::create_directories(root / "snapshots");
    return root / "snapshots" / kCommit;
  }

  // As other programs write it: without Brume's metadata.
  Arrays tensors_of(const std::string& family) const {
    single_file::write_model(open_model({tiny(family)}), folder_ / "written.safetensors");
    return SafetensorsFile(folder_ / "written.safetensors").read_all();
  }

  StoredModel open(const Arrays& tensors, const std::string& base, const Metadata& metadata = {}) const {
    write_safetensors(file_, tensors, metadata);
    return open_model({.name = file_, .base = base});
  }

  StoredPart open_as(const std::string& which, const Arrays& tensors, const StoredModel& model) const {
    write_safetensors(file_, tensors);
    return open_part({file_}, model, which);
  }

  ::testing::AssertionResult is_refused(const Arrays& tensors, std::string_view phrase) const {
    return refuses([&] { open(tensors, tiny("sd1")); }, {"mine.safetensors", phrase});
  }

  // A copy of a tiny model with settings of one part replaced.
  std::string altered(const std::string& family, const std::string& which,
                      const std::map<std::string, std::string>& settings) const {
    const Path copy = folder_ / "altered";
    if (!exists(copy)) std::filesystem::copy(tiny(family), copy, std::filesystem::copy_options::recursive);
    ModelConfig config = ModelConfig::read(copy / which / "config.json");
    for (const auto& [key, json] : settings) config = config.with(key, json);
    write_file(copy / which / "config.json", config.text());
    return copy;
  }

  TempFolder folder_;
  std::string file_ = folder_ / "mine.safetensors";

 private:
  void set_variable(const char* name, const std::string& value) {
    variables_.emplace_back(name, environment_variable(name));
    setenv(name, value.c_str(), 1);
  }

  std::vector<std::pair<const char*, std::optional<std::string>>> variables_;
};

}  // namespace brume::testing
