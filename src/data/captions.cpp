#include "data/captions.h"

#include "base/error.h"
#include "formats/text.h"

namespace brume {

std::string finished_caption(const std::optional<std::string>& caption, const std::string& sample,
                             const Options& options) {
  if (!caption && !options.default_caption)
    fail<InputError>("{} has no caption. Add one, or set default_caption.", sample);
  const std::string name = "The caption of " + sample;
  if (caption && std::ssize(*caption) > kLongestCaption)
    fail<InputError>("{} has {} bytes, and the limit is {}.", name, caption->size(), kLongestCaption);
  const std::string text = single_spaced(decode_text(caption.value_or(""), name));
  refuse_rich_text(text, name);
  return text.empty() ? options.default_caption.value_or("") : text;
}

}  // namespace brume
