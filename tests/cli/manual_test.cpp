// The manual's commands, on tiny models that lie where the presets look for theirs.
#include <algorithm>
#include <ranges>

#include "base/random.h"
#include "cli/program.h"
#include "config/options.h"
#include "formats/video.h"

namespace brume::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Each one's arguments, from the page's blocks of shell commands.
std::vector<std::string> commands_in(const std::string& page) {
  std::vector<std::string> commands;
  bool is_in_block = false;
  for (const auto part : std::views::split(page, '\n')) {
    std::string line(std::from_range, part);
    if (line.starts_with("```")) is_in_block = line == "```sh";
    line = line.substr(0, line.find(" #"));
    if (!commands.empty() && commands.back().ends_with('\\'))
      commands.back().replace(commands.back().size() - 1, 1, line);
    else if (is_in_block && (line.starts_with("brume ") || line.starts_with("./brume ")))
      commands.push_back(line.substr(line.find(' ') + 1));
  }
  // Forms, and what needs a service, a script or a plugin. Other tests have those.
  std::erase_if(commands, [](const std::string& command) {
    return std::ranges::any_of(
        std::array{"CONFIG", "RUN_DIR", "gs://", "fashion", "shapes/", "compile_topology"},
        [&](const char* sign) { return command.contains(sign); });
  });
  return commands;
}

std::string made_tiny(const std::string& command) {
  if (command.starts_with("export style"))
    return command + " --base stabilityai/stable-diffusion-xl-base-1.0";
  if (command.starts_with("export") || !command.contains(' ') || command.starts_with("devices"))
    return command;
  const std::string common =
      command + " max_train_steps=1 num_inference_steps=1 per_device_batch_size=1 num_class_images=1";
  if (command.contains("quickstart")) return common + " sample_prompts=red";
  return common + " resolution=32" + (command.contains("wan-") ? " num_frames=5" : "") +
         " max_caption_tokens=32";
}

class Manual : public CommandLine {
 protected:
  Manual() {
    const auto place = [&](const Path& from, const Path& to) {
      std::filesystem::create_directories((folder_ / to).parent_path());
      std::filesystem::copy(from, folder_ / to, std::filesystem::copy_options::recursive);
    };
    for (const auto& [preset, model] : std::map<std::string, std::string>{{"sd15", "models/sd1"},
                                                                          {"sdxl", "models/sdxl"},
                                                                          {"flux-dev", "models/flux"},
                                                                          {"wan-t2v-1.3b", "wan/t2v"},
                                                                          {"wan-i2v-14b", "wan/i2v"}})
      place(fixture(model), load_options(preset).pretrained_model_name_or_path);
    place(fixture("maxdiffusion/controlnet"), "diffusers/controlnet-canny-sdxl-1.0");
    for (const auto* name : {"held-out", "rex"}) place(folder_ / "photos", name);
    for (const auto* name : {"boat.jpg", "house.jpg"}) place(folder_ / "photos/0.png", name);
    for (const auto* name : {"style.safetensors", "other.safetensors"})
      place(fixture("models/reference/sdxl-lora/pytorch_lora_weights.safetensors"), name);
    place(folder_ / "tiny.yml", "my.yml");
    write_video(folder_ / "clips/0.mp4", Random(0, "clip").uniform({5, 32, 32, 3}, -1, 1), 16);
    write_file(folder_ / "clips/0.txt", "a clip");
  }
};

TEST_F(Manual, EveryCommandRuns) {
  const Path root = fixture("../..");
  std::vector<Path> pages(std::filesystem::directory_iterator(root / "docs"), {});
  pages.push_back(root / "README.md");
  Index count = 0;
  for (const Path& page : pages) {
    if (page.extension() != ".md") continue;
    SCOPED_TRACE(page.filename());
    std::filesystem::remove_all(folder_ / "runs");
    if (page.filename() == "export.md")
      succeed(
          "train tiny.yml run_name=mine && mv runs/mine/checkpoints/4 runs/mine/checkpoints/500 && "
          "$brume export model downloaded.safetensors && mv downloaded.safetensors downloaded.ckpt");
    for (const std::string& command : commands_in(read_file(page))) {
      succeed(made_tiny(command));
      ++count;
    }
  }
  EXPECT_GT(count, 20);
}

TEST_F(CommandLine, TheShellCompletesCommandsPresetsKeysAndChoices) {
  const auto completed = [&](const std::string& line) {
    return shell(std::format(R"x(PATH=$(dirname $brume):$PATH COMP_LINE='{}' COMP_POINT={} bash -c )x"
                             R"x('eval "$(brume completion)"; _brume 2>/dev/null; echo ${{COMPREPLY[*]}}')x",
                             line, line.size()))
        .output;
  };
  EXPECT_EQ(completed("brume d"), "devices diagnose\n");
  EXPECT_EQ(completed("brume train flux"), "flux-dev flux-schnell\n");
  EXPECT_EQ(completed("brume train sd15 lora_r"), "lora_rank=\n");
  EXPECT_EQ(completed("brume train sd15 optimizer=ada"), "adamw adamw8bit adafactor\n");
  EXPECT_EQ(completed("brume train sd15 train_data_dir=ph"), "\n");
  EXPECT_THAT(completed("brume export a b --"), AllOf(HasSubstr("--format"), Not(HasSubstr("--json"))));
}

TEST_F(CommandLine, EveryCommandsHelpHasAnExample) {
  for (const std::string command :
       {"train", "generate", "preprocess", "check", "export", "diagnose", "devices", "config", "completion"})
    EXPECT_THAT(succeed(command + " --help"), AllOf(HasSubstr("Example:"), HasSubstr("brume " + command)));
}

}  // namespace
}  // namespace brume::testing
