#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nn/parameters.h"

namespace brume {

struct OptimizerSettings {
  enum class Kind : std::uint8_t { AdamW, AdamW8Bit, Adafactor, Prodigy };

  Kind kind = Kind::AdamW;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
  std::optional<double> max_grad_norm;   // over all models together
  std::optional<double> max_grad_value;  // of each element, before that
  std::optional<double> ema_decay;       // keeps a moving average of the weights, in buffers "ema/<weight's>"
  bool accumulates = false;              // over several batches a step, so gradients are held in float32
  std::uint64_t seed = 0;                // of the stochastic rounding
};

class UpdateRule;
struct StateBuffer;

// Gathers gradients, clips them, applies an UpdateRule and keeps a moving average of the weights.
class Optimizer {
 public:
  static constexpr std::string_view kAveragePrefix = "ema/";
  static constexpr std::string_view kGradientPrefix = "gradient/";
  // Of all its state but the weights.
  static constexpr std::array<std::string_view, 4> kStatePrefixes{"first_moment/", "second_moment/",
                                                                  "optimizer/", kAveragePrefix};

  Optimizer(Engine& engine, std::vector<const Parameters*> models, const OptimizerSettings& settings);
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  ~Optimizer();

  Footprint prepare();  // compiles the update ahead

  // One of these three comes before the first step.
  void start();  // afresh, from the weights that are in the engine
  void resume(const std::function<Array(const std::string&)>& read);  // from each buffer of state()
  void start_from(const BufferReader& read);                          // afresh, from each buffer of weights()

  // Adds the backward pass of `loss` to its graph, with outputs that gather the gradients for update(). The
  // buffer kLoss gathers the loss.
  static constexpr auto kLoss = "gradient/loss";
  void add_gradients(Tensor loss) const;

  // Call before running such a graph: whether its gradients replace those gathered so far, or add to them.
  void begin_batch(bool first_of_step);

  // Takes one step, at a learning rate for each model, and returns the gradients' norm before clipping. If
  // that or the loss is not finite, it returns no number, and nothing changes.
  Reading update(const std::vector<double>& learning_rates);

  // What the rule multiplies those rates by, if it finds that out by itself.
  [[nodiscard]] std::optional<Reading> found_rate();

  // The largest magnitude among the gradients of the last step, before clipping. It reads them all again.
  [[nodiscard]] Reading largest_gradient();

  // Frees the gradients between two steps, unless they are summed into. The next step makes them anew.
  void release_gradients();

  // Every buffer that an exact resume needs, the weights among them, in the resident layout.
  [[nodiscard]] TensorTypes state() const;
  [[nodiscard]] TensorTypes weights() const;

  void swap_averages();  // with the weights, if there are any. A second call undoes it.

  // Ends training: the moving averages, if any, replace the weights, and the rest of the state is freed.
  void finish();

  [[nodiscard]] static std::string gradient_buffer(const Parameter& parameter);

 private:
  [[nodiscard]] TensorType gradient_type(const Parameter& parameter) const;
  [[nodiscard]] Tensor gradient_in(Graph& graph, const Parameter& parameter) const;
  [[nodiscard]] Tensor clipped(Tensor gradient) const;  // by value
  [[nodiscard]] std::vector<StateBuffer> state_of(const Parameter& parameter) const;
  [[nodiscard]] std::vector<StateBuffer> all_state() const;
  void build_scalars(Graph& graph) const;
  void build_update(Graph& graph, const Parameters& model, std::size_t first) const;
  void clear_gradients();

  Engine* engine_;
  std::vector<const Parameters*> models_;
  std::vector<const Parameter*> parameters_;  // of all of them
  OptimizerSettings settings_;
  std::unique_ptr<UpdateRule> rule_;
  std::vector<std::unique_ptr<Program>> update_;
  std::unique_ptr<Program> largest_;
};

}  // namespace brume
