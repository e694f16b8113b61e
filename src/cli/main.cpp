#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <new>
#include <print>
#include <ranges>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/version.h"
#include "cli/completion.h"
#include "config/built_in.h"
#include "jobs/export.h"
#include "jobs/hardware.h"
#include "jobs/jobs.h"
#include "jobs/status_signal.h"
#include "storage/storage.h"

namespace brume {
namespace {

constexpr int kBadUsage = 2;

void print_config(const Options& options) {
  Options shown = options;
  if (!options.given("run_name")) shown.run_name.clear();  // so that a saved copy names its own run
  std::print("{}", to_yaml(shown, /*with_help=*/true));
}

// ./brume first asks which plugin to install, with the same arguments.
bool is_asked_for_plugin() { return environment_variable("BRUME_PRINT_PLUGIN").has_value(); }

void start(void (*job)(const Options&), const Options& options) {
  if (is_asked_for_plugin()) {
    std::println("{}", job == print_config ? "" : plugin_to_install(options));
  } else {
    job(options);
  }
}

// An option that takes the name of one of `values`.
template <class T>
void add_choice(CLI::App& command, const char* flag, std::optional<T>& chosen,
                const std::map<std::string, T>& values, const char* help) {
  const auto choose = [&chosen, values](const std::string& name) { chosen = values.at(name); };
  command.add_option_function<std::string>(flag, choose, help)
      ->check(CLI::IsMember(std::vector(std::from_range, std::views::keys(values))));
}

void add_export(CLI::App& app, ExportRequest& request) {
  using enum ExportFormat;
  CLI::App& command = *app.add_subcommand("export", "Converts a run, a checkpoint, a model or a LoRA");
  command.add_option("SOURCE", request.source, "A folder, a file, or a repository on the Hub")->required();
  command.add_option("DEST", request.destination, "A new folder or .safetensors file")->required();
  add_choice(command, "--format", request.format,
             {{"diffusers", Diffusers},
              {"single-file", SingleFile},
              {"original", Original},
              {"peft", Peft},
              {"kohya", Kohya}},
             "By default, what SOURCE and the name of DEST suggest");
  add_choice(command, "--dtype", request.dtype,
             {{"float32", DType::F32}, {"float16", DType::F16}, {"bfloat16", DType::BF16}},
             "By default, each tensor keeps its type");
  command.add_option("--base", request.base, "The model that a LoRA is for, or that completes a single file");
  command.add_option("--lora", request.loras, "PATH[:SCALE] of a LoRA to merge; may be repeated")
      ->allow_extra_args(false);
  command.footer("Example: brume export runs/mine mine.safetensors --dtype float16");
  command.callback([&request] {
    if (!is_asked_for_plugin()) export_weights(request);
  });
}

void add_diagnose(CLI::App& app, DiagnoseRequest& request) {
  CLI::App& command = *app.add_subcommand("diagnose", "Reads a run's records, and says what went wrong");
  command.add_option("RUN_DIR", request.folder, "The folder of a live, finished or dead run")->required();
  command.add_flag("--json", request.as_json, "Prints the findings as JSON");
  command.add_flag("--bundle", request.bundles,
                   "Packs what a bug report needs into RUN_NAME-bundle.zip, without secrets");
  command.footer("Example: brume diagnose runs/mine");
  command.callback([&request] {
    if (!is_asked_for_plugin()) diagnose(request);
  });
}

Commands commands_of(const CLI::App& app) {
  Commands commands;
  for (const CLI::App* command : app.get_subcommands({})) {
    Command& entry = commands[command->get_name()];
    for (const CLI::Option* option : command->get_options()) {
      if (option->nonpositional()) entry.flags.push_back(option->get_name());
      entry.takes_config = entry.takes_config || option->get_name() == "CONFIG";
      entry.takes_overrides = entry.takes_overrides || option->get_name() == "OVERRIDES";
    }
  }
  return commands;
}

int run(int argc, char** argv) {
  // Ctrl-C also ends the `tee` that the output may go to, and the run must still save.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on the size of files is then reported like a full disk
  answer_status_signals();
  CLI::App app("Trains and samples diffusion models.", "brume");
  app.set_version_flag("--version", "brume " + brume_version());
  app.footer("Start with `brume train quickstart`. `brume config CONFIG` lists the keys.");
  app.require_subcommand(0, 1);

  std::string config;
  std::vector<std::string> overrides;
  const auto add = [&](const char* name, const char* help, const char* example, void (*job)(const Options&)) {
    CLI::App* command = app.add_subcommand(name, help);
    command->add_option("CONFIG", config, std::format("A YAML file, or a preset: {:n}", preset_names()))
        ->required();
    command->add_option("OVERRIDES", overrides, "Any number of key=value");
    command->footer(std::format("Example: brume {} {}", name, example));
    command->callback([&, job] { start(job, load_options(Storage().fetch(config), overrides)); });
    return command;
  };
  add("train", "Trains, or resumes the run of that name", "sd15 train_data_dir=photos run_name=mine", train);
  add("generate", "Samples, with the run's trained weights if it has any",
      R"(sd15 run_name=mine prompt="a lighthouse")", [](const Options& options) {
        for (const Path& file : generate(options)) std::println("{}", file.string());
      });
  add("preprocess", "Encodes a dataset into TFRecord or ArrayRecord shards, or reshards records",
      "sd15 train_data_dir=photos tfrecords_dir=records", preprocess);
  int status = 0;
  CheckRequest to_check;
  CLI::App* checking =
      add("check", "Finds what would stop or spoil the run, and what it will take, without training",
          "sd15 train_data_dir=photos --overfit", nullptr);
  checking->add_flag("--json", to_check.as_json, "Prints the result as JSON");
  checking->add_flag("--overfit", to_check.overfits,
                     "Also trains on one batch, to prove that the set-up can learn");
  if (!is_asked_for_plugin())
    checking->callback([&] { status = check(config, overrides, to_check) ? 0 : kBadUsage; });
  add("config", "Prints every effective option with its help", "sd15 > mine.yml", print_config);

  ExportRequest request;
  add_export(app, request);
  DiagnoseRequest to_diagnose;
  add_diagnose(app, to_diagnose);

  CLI::App* devices = app.add_subcommand("devices", "Lists the hardware, tests it, and says what to install");
  devices->add_option("OVERRIDES", overrides, "Any number of key=value, such as hardware=cpu");
  devices->footer("Example: brume devices hardware=cpu cpu_device_count=4");
  devices->callback([&] { start(list_devices, load_options("sd15", overrides)); });

  CLI::App* completion =
      app.add_subcommand("completion", "Prints what makes bash or zsh complete commands, presets and keys");
  completion->footer(R"x(Example: eval "$(brume completion)")x");
  completion->callback([] { std::print("{}", completion_script()); });
  if (argc > 1 && argv[1] == kCompleteFlag) {
    for (const std::string& word :
         completions(commands_of(app), environment_variable("COMP_LINE").value_or("")))
      std::println("{}", word);
    return 0;
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::ExtrasError&) {
    // Its own message repeats the arguments, and with them any token.
    const std::string first = app.remaining(/*recurse=*/true).at(0);
    fail<InputError>("'{}' is not a command or a flag. {}", first.substr(0, first.find_first_of("=:")),
                     app.got_subcommand("export")
                         ? "`brume export` takes SOURCE, DEST, --format, --dtype, --base and --lora."
                         : "The commands are train, generate, preprocess, check, diagnose, config, export, "
                           "devices and completion, and options are written key=value, without dashes.");
  } catch (const CLI::ParseError& problem) {
    return app.exit(problem) == 0 ? 0 : kBadUsage;
  }
  if (!app.get_subcommands().empty()) return status;
  std::print(stderr, "{}", app.help());
  return kBadUsage;
}

int report(const char* message, int status) noexcept {
  try {
    log::write(status > 128 ? log::Level::Info : log::Level::Error, message);
  } catch (...) {
    std::fputs(message, stderr);
  }
  return status;
}

}  // namespace
}  // namespace brume

int main(int argc, char** argv) try { return brume::run(argc, argv); } catch (const brume::Error& error) {
  return brume::report(error.what(), error.exit_status());
} catch (const std::bad_alloc&) {
  return brume::report(
      "Out of memory. Lower per_device_batch_size or resolution, or set weights_dtype=bfloat16.", 1);
} catch (const std::exception& error) {
  return brume::report(error.what(), 1);
}
