#pragma once

#include <string>
#include <string_view>

namespace brume {

// A caption as Wan's tokenizer is given it: the result of diffusers' prompt_clean. Full-width forms, curly
// quotes and ligatures become plain, HTML's entities are read, control codes go, accents are composed, and
// white space becomes single spaces.
//
// Two things are left as they stand: text that was decoded in the wrong encoding ("cafÃ©"), and named
// entities other than those of Latin-1 and common punctuation ("&alpha;").
[[nodiscard]] std::string clean_wan_prompt(std::string_view prompt);

}  // namespace brume
