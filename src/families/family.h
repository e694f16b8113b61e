#pragma once

#include <deque>
#include <memory>

#include "config/options.h"
#include "engine/compiled.h"
#include "families/component.h"

namespace brume {

enum class Purpose : std::uint8_t { Training, Sampling };

// A model of one kind: how it encodes, conditions and denoises. Jobs know models only through this. Tensors
// have the batch first and the channels last, and are float32 where they cross this interface.
class Family {
 public:
  Family() = default;
  Family(const Family&) = delete;
  Family& operator=(const Family&) = delete;
  virtual ~Family() = default;

  [[nodiscard]] virtual std::string describe() const = 0;
  [[nodiscard]] virtual const ModelConfig& scheduler() const = 0;

  // One picture's latents. An InputError names the option `key` if the model cannot work at that size.
  [[nodiscard]] virtual Shape latent_shape(Index height, Index width, std::string_view key) const = 0;

  [[nodiscard]] virtual Arrays tokenize(std::string_view caption) const = 0;  // without a batch axis
  [[nodiscard]] virtual bool truncates(std::string_view caption) const = 0;

  // Tokens -> the denoiser's conditioning.
  [[nodiscard]] virtual NamedTensors encode_text(const NamedTensors& tokens) const = 0;
  // "pixels" -> the "mean" of the scaled latents, and their "deviation" unless it is zero.
  [[nodiscard]] virtual NamedTensors encode_pixels(Tensor pixels) const = 0;
  [[nodiscard]] virtual Tensor decode(Tensor latents) const = 0;
  [[nodiscard]] virtual Tensor denoise(Tensor noisy_latents, Tensor timesteps,
                                       const NamedTensors& conditioning) const = 0;

  // Writes a diffusers folder, with the trained weights from the engine and the rest as they were stored.
  virtual void save(Engine& engine, const Path& folder) = 0;

  [[nodiscard]] const std::deque<Component>& components() const { return components_; }

 protected:
  std::deque<Component> components_;
};

// The folder, Hub repository or "builtin:NAME" that pretrained_model_name_or_path names.
[[nodiscard]] ModelFolder open_pretrained(const Options& options);

// Reads the configuration of whichever family the folder holds, and no weights yet.
[[nodiscard]] std::unique_ptr<Family> open_family(const ModelFolder& folder, const Options& options,
                                                  Purpose purpose);

}  // namespace brume
