#pragma once

#include <optional>
#include <span>

#include "formats/single_file/names.h"
#include "formats/stored_model.h"

// Where a single file keeps what: the facts that reading and writing share.
namespace brume::single_file {

enum class Kind : std::uint8_t { Sd1, Sd2, Sdxl, Flux, WanText, WanImage };

[[nodiscard]] bool is_wan(std::optional<Kind> kind);
[[nodiscard]] std::string_view name_of(Kind kind);  // "SD 1"

// Of a diffusers model, by its model_index.json and, where that does not tell, its UNet's configuration.
[[nodiscard]] std::optional<Kind> kind_of(const ModelConfig& index, const std::function<ModelConfig()>& unet);
[[nodiscard]] std::optional<Kind> kind_of(const StoredModel& model);

// The tensors of one part of a model, which are read under either kind of names.
struct Section {
  std::string_view prefix;
  std::string_view part;
  std::optional<Network> network;  // nothing for T5
  std::vector<Kind> written_for;
  bool written_under_diffusers_names = false;
};

[[nodiscard]] std::span<const Section> sections();  // those without a prefix come last

// An empty tensor whose presence changes a setting of the scheduler.
struct Marker {
  std::string_view tensor;
  std::string_view key;
  std::string_view json;
};
inline constexpr Marker kVelocityMarker{"v_pred", "prediction_type", R"("v_prediction")"};
inline constexpr Marker kZeroSnrMarker{"ztsnr", "rescale_betas_zero_snr", "true"};

// SD 2 runs 23 of its text encoder's 24 layers, and diffusers keeps only those.
inline constexpr Index kSd2TextLayers = 23;

// Brume's files hold the text of each configuration as metadata: "brume.unet", "brume.scheduler".
[[nodiscard]] std::string metadata_key(std::string_view what);
[[nodiscard]] Metadata metadata_of(const StoredModel& model);  // with none of its parts

// The configuration of `what`, if the metadata of the file `where` has it.
[[nodiscard]] std::optional<ModelConfig> recorded(const Metadata& metadata, const std::string& where,
                                                  const std::string& what);

}  // namespace brume::single_file
