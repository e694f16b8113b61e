#include "jobs/earlier_work.h"

#include "base/log.h"
#include "base/shell_word.h"
#include "jobs/checkpoint.h"
#include "jobs/early_stopping.h"
#include "jobs/save_policy.h"
#include "monitor/history.h"

namespace brume {
namespace {

// The options that make a new run start from this one's result, without the parts that would replace it.
std::string start_from_result(const RunFolder& run, const Options& before) {
  if (before.trains_lora()) return shell_word("lora_init=" + (run.path() / kLoraFile).string());
  std::string keys = shell_word("pretrained_model_name_or_path=" + run.model().string());
  for (const auto& [is_set, undone] : {std::pair{before.train_new_unet, " train_new_unet=false"},
                                       {before.train_new_text_encoder, " train_new_text_encoder=false"},
                                       {before.unet_checkpoint.has_value(), " unet_checkpoint=null"},
                                       {before.lightning_ckpt.has_value(), " lightning_ckpt=null"},
                                       {before.text_encoder.has_value(), " text_encoder=null"},
                                       {before.text_encoder_2.has_value(), " text_encoder_2=null"}})
    if (is_set) keys += undone;
  return keys;
}

std::string advice_without_checkpoint(const RunFolder& run, const Provenance& result) {
  const Options& before = result.options;
  std::string_view cause = "is gone";
  if (!saves_after(before, result.steps)) {
    if (before.checkpoint_every == -1) cause = "was not saved (checkpoint_every=-1)";
    if (!before.save_final_checkpoint) cause = "was not saved (save_final_checkpoint=false)";
  }
  return std::format(
      "It cannot be continued, because the checkpoint of its last step {}. To train on from its weights, "
      "choose another run_name and set {} save_final_checkpoint=true.",
      cause, start_from_result(run, before));
}

std::string describe_checkpoints(const Options& options) {
  if (!options.checkpoint_every)
    return std::format("one every {:g} minutes (checkpoint_minutes)", options.checkpoint_minutes);
  if (options.checkpoint_every == -1) return "none (checkpoint_every=-1)";
  return std::format("one every {} steps (checkpoint_every)", *options.checkpoint_every);
}

}  // namespace

void require_same_options(const Provenance& work, const Path& folder, const Provenance& now) {
  const std::vector<std::string> changes = work.changes(now);
  if (changes.empty()) return;
  fail<InputError>(
      "{} holds {} steps of training with other options: {}. Choose another run_name to start afresh.",
      folder.string(), work.steps, changes.front());
}

void require_same_result(const RunFolder& run, const Provenance& result, const Provenance& now) {
  const std::vector<std::string> changes = result.changes(now);
  if (changes.empty()) return;
  fail<InputError>(
      "{} holds {} steps of training with other options: {}. {} Another run_name alone starts afresh.",
      run.model().string(), result.steps, changes.front(), advice_without_checkpoint(run, result));
}

bool is_finished(const RunFolder& run, const Provenance& now, Index total) {
  const std::optional<Provenance> result = Provenance::read(run.model(), run.storage());
  const std::vector<Index> checkpoints = run.checkpoints();
  const Index saved = checkpoints.empty() ? 0 : checkpoints.back();
  if (!result || result->steps < saved) return false;
  EarlyStopping before(now.options);
  before.resume(*result, now.options);
  const bool finished = before.stops() || result->steps >= total;
  const bool has_checkpoint = result->steps == saved;
  if (!has_checkpoint) require_same_result(run, *result, now);
  // Training would otherwise begin again, and replace the result.
  if (!finished && checkpoints.empty())
    fail<InputError>("{} has finished after {} steps. {}", run.path().string(), result->steps,
                     advice_without_checkpoint(run, *result));
  if (!finished) return false;
  if (has_checkpoint) require_same_options(*result, run.model(), now);
  const char* length = now.options.num_train_epochs ? "num_train_epochs" : "max_train_steps";
  log::info("{} {}. {}", run.path().string(), before.stops() ? "has stopped early" : "is finished",
            has_checkpoint ? std::format("Raise {} to train it further.",
                                         before.stops() ? "early_stopping_patience" : length)
                           : advice_without_checkpoint(run, *result));
  return true;
}

void report_lost_steps(const RunFolder& run) try {
  const History earlier = read_history(run.path(), run.storage(), run.local());
  if (earlier.steps_done == 0) return;
  log::warn(
      "{} had taken {} steps, but starts again from step 0, because it has no checkpoint. It was to save {}.",
      run.path().string(), earlier.steps_done, describe_checkpoints(earlier.options));
} catch (const Error&) {
  return;  // the run is new, or its records are of no use
}

void check_resumable(const RunFolder& run, const Provenance& now) try {
  const std::vector<Index> steps = run.checkpoints();
  if (!steps.empty()) Checkpoint(run.checkpoint(steps.back()), run.storage()).check_resumable(now);
} catch (const DamageError&) {
  return;  // it is reported once the run is ours
}

}  // namespace brume
