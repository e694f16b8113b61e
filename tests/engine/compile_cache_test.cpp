#include "engine/xla/compile_cache.h"

#include <gtest/gtest.h>

#include "support/files.h"

namespace brume::testing {
namespace {

using xla::CompileCache;

TEST(CompileCache, FindsOnlyTheSameProgramInTheSameContext) {
  const TempFolder folder;
  const CompileCache cache(folder.path(), "plugin 1");
  cache.store("program", {42, "code\nwith lines"});
  EXPECT_EQ(cache.find("program")->executable, "code\nwith lines");
  EXPECT_EQ(cache.find("program")->scratch_bytes, 42);
  EXPECT_FALSE(cache.find("another program"));
  EXPECT_FALSE(CompileCache(folder.path(), "plugin 2").find("program"));
}

TEST(CompileCache, NoDamagedEntryIsUsed) {
  const TempFolder folder;
  const CompileCache cache(folder.path(), "");
  cache.store("program", {42, "code"});
  const Path file = std::filesystem::directory_iterator(folder.path())->path();
  const std::string sound = read_file(file);
  for (std::size_t i = 0; i < sound.size(); i += 3) {
    std::string flipped = sound;
    flipped[i] ^= 1;
    for (const std::string& damaged : {flipped, sound.substr(0, i)}) {
      write_file(file, damaged);
      EXPECT_FALSE(cache.find("program")) << i;
    }
  }
}

TEST(CompileCache, DropsWhatWasUsedLongestAgoAndNothingElse) {
  const TempFolder folder;
  write_file(folder / "notes.txt", std::string(5000, 'x'));
  const CompileCache cache(folder.path(), "", 2500);
  for (const auto* program : {"first", "second"}) cache.store(program, {0, std::string(1000, 'x')});
  EXPECT_TRUE(cache.find("first"));
  cache.store("third", {0, std::string(1000, 'x')});
  EXPECT_TRUE(cache.find("first") && cache.find("third") && is_file(folder / "notes.txt"));
  EXPECT_FALSE(cache.find("second"));
}

}  // namespace
}  // namespace brume::testing
