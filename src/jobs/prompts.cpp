#include "jobs/prompts.h"

#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "formats/text.h"
#include "jobs/named_file.h"

namespace brume {

std::vector<std::string> prompts_to_draw(const Options& options) {
  constexpr Index kLargestList = Index{64} << 20;  // bytes
  if (!options.prompt_file) return {options.prompt};
  const NamedFile file{"prompt_file", *options.prompt_file};
  const std::string text = decode_text(file.read(options, kLargestList), file.name());
  refuse_rich_text(text, file.name());
  std::vector<std::string> prompts;
  for (const auto line : std::views::split(text, '\n'))
    if (std::string prompt = single_spaced(std::string_view(line));
        !prompt.empty() && !prompt.starts_with('#'))
      prompts.push_back(std::move(prompt));
  if (prompts.empty()) fail<InputError>("{} holds no prompt. Write one on each line.", file.name());
  log::info("Prompts in {}: {}", file.name(), prompts.size());
  return prompts;
}

}  // namespace brume
