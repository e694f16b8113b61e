#pragma once

#include <memory>

#include "formats/lora.h"

// PEFT's settings, which diffusers keeps in a file's metadata with the part before each key:
// "unet.lora_alpha".
namespace brume::lora {

inline constexpr auto kPeftConfigKey = "lora_adapter_metadata";

class PeftConfig {
 public:
  explicit PeftConfig(const StoredTensors& stored);  // an InputError names a file whose settings are damaged

  // 1 if the file has no settings for the part.
  [[nodiscard]] double scale(const std::string& part, const std::string& layer, Index rank);

 private:
  struct Parts;
  std::shared_ptr<Parts> parts_;
};

[[nodiscard]] std::string peft_config_text(const Lora& lora);

}  // namespace brume::lora
