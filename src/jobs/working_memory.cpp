#include "jobs/working_memory.h"

#include <algorithm>

#include "engine/memory.h"
#include "engine/native/native_engine.h"
#include "jobs/batch_axis.h"
#include "jobs/training_programs.h"

namespace brume {
namespace {

// Compiles what it is given, runs nothing, and answers with zeros.
class Rehearsal final : public Engine {
 public:
  // Without the family's weights.
  [[nodiscard]] Index bytes(const Family& family) const {
    Footprint all = combined(footprints_);
    for (const Component& component : family.components())
      for (const Parameter& parameter : component.parameters.all()) all.buffers.erase(parameter.buffer.name);
    return total_bytes(all);
  }

  [[nodiscard]] std::string describe() const override { return native_->describe(); }

  std::unique_ptr<Program> compile(const Graph& graph) override {
    TensorTypes outputs;
    for (const auto& [name, value] : graph.outputs()) outputs[name] = value.type();
    return std::make_unique<Idle>(footprints_.emplace_back(native_->compile(graph)->footprint()), outputs,
                                  types_);
  }

  void write(const std::string& /*name*/, const Array& /*values*/, const AxisNames& /*axes*/) override {}
  void write_zeros(const std::string& /*name*/, const TensorType& /*type*/,
                   const AxisNames& /*axes*/) override {}
  void release(std::string_view /*prefix*/) override {}
  [[nodiscard]] MemoryUse memory() const override { return {}; }

  Reading start_reading(const std::string& name) override {
    return {[] { return true; }, [type = types_.at(name)] { return Array(type.dtype, type.shape); }};
  }

 private:
  class Idle final : public Program {
   public:
    Idle(Footprint footprint, TensorTypes outputs, TensorTypes& types)
        : footprint_(std::move(footprint)), outputs_(std::move(outputs)), types_(&types) {}
    void run() override {
      for (const auto& [name, type] : outputs_) (*types_)[name] = type;
    }
    [[nodiscard]] Footprint footprint() const override { return footprint_; }

   private:
    Footprint footprint_;
    TensorTypes outputs_;
    TensorTypes* types_;
  };

  std::unique_ptr<Engine> native_ = make_native_engine({});
  std::vector<Footprint> footprints_;
  TensorTypes types_;  // of the outputs so far
};

// A clip goes through a VAE in chunks, so two show what any number takes.
Extent shortened(const Family& family, Extent extent) {
  extent.frames = std::min(extent.frames, 1 + family.frames_per_latent().value_or(0));
  return extent;
}

Shape with_rows(Shape shape, Index rows) {
  shape.insert(shape.begin(), rows);
  return shape;
}

}  // namespace

Index memory_to_encode(const Family& family, Extent extent, Index rows) {
  Shape pixels{extent.size.height, extent.size.width, 3};
  if (family.frames_per_latent()) pixels = with_rows(pixels, shortened(family, extent).frames);
  Rehearsal engine;
  std::ignore = family.autoencoder(engine)->encode({DType::F32, with_rows(pixels, rows)});
  return engine.bytes(family);
}

Index memory_to_denoise(const Family& family, const SampleLayout& layout, Extent extent, Index rows) {
  TensorTypes arguments = layout.conditioning(extent);
  arguments["noisy_latents"] = {DType::F32, family.latent_shape(extent, "The previews' size")};
  arguments["timesteps"] = {DType::F32, {}};
  Rehearsal engine;
  Compiled(engine, "denoise", predictor(family, family.options().train_text_encoder))
      .prepare(with_batch(arguments, rows));
  return engine.bytes(family);
}

Index memory_to_decode(const Family& family, Extent extent, std::optional<Index> tile) {
  Rehearsal engine;
  const Shape latents = family.latent_shape(shortened(family, extent), "The previews' size");
  std::ignore = family.autoencoder(engine)->decode({DType::F32, with_rows(latents, 1)}, tile);
  return engine.bytes(family);
}

}  // namespace brume
