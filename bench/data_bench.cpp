// Draws batches as `brume train` does with the same arguments, but runs no denoiser and no live encoder. It
// prints a line of JSON at each power of ten of samples, and at the end.

#include <chrono>
#include <fstream>
#include <print>

#include "jobs/batches.h"
#include "jobs/hardware.h"

namespace brume {
namespace {

Index bytes_of(const Arrays& arrays) {
  Index bytes = 0;
  for (const auto& [name, values] : arrays) bytes += values.type().bytes();
  return bytes;
}

// Not getrusage's, which starts from that of the parent process.
Index peak_memory() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) continue;
  Index kilobytes = 0;
  status >> kilobytes;
  return kilobytes * 1024;
}

// `draw` makes one step's arrays, and gives their bytes.
void time_steps(Index steps, Index rows, const std::function<Index()>& draw) {
  const auto started = std::chrono::steady_clock::now();
  for (Index step = 1, bytes = 0, report = 10; step <= steps; ++step) {
    bytes += draw();
    if (step * rows < report && step < steps) continue;
    report *= 10;

    std::println(R"({{"samples": {}, "seconds": {}, "bytes": {}, "peak_memory": {}}})", step * rows,
                 std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count(), bytes,
                 peak_memory());
  }
}

void run(const Options& options) {
  const auto rows = static_cast<Index>(options.per_device_batch_size.value_or(1));
  const Index steps = options.max_train_steps.value_or(1);
  const std::unique_ptr<Family> family = open_family(open_pretrained(options), options, Purpose::Training);
  const SampleLayout layout(*family, options);
  Source source(options, [&] { return layout.clips(); });
  if (options.cache_latents_text_encoder_outputs) {
    const std::unique_ptr<Engine> engine = make_engine(options);
    Batches batches(source, *engine, *family, layout, options, rows);
    std::ignore = batches.open(0, steps, "");
    batches.start();
    time_steps(steps, rows, [&] {
      const Batch batch = std::move(batches.next().front());
      return batch.latents.type().bytes() + bytes_of(batch.conditioning);
    });
    return;
  }
  const Preparation preparation(*family, layout, options);
  const std::unique_ptr<Feed> feed = source.feed(options, preparation.batching(1, rows));
  feed->start(0, "", std::cref(preparation));
  Prefetcher<std::optional<Step>> ahead(0, steps, 1, [&](Index /*step*/) { return feed->next(); });
  time_steps(steps, rows, [&] {
    const Step step = ahead.next().value_or(Step{});
    TensorTypes types = layout.tokens();
    types["pixels"] = {DType::U8, layout.pixels(step.bucket)};
    return bytes_of(gather(step.items, types));
  });
}

}  // namespace
}  // namespace brume

int main(int argc, char** argv) try {
  if (argc < 2) brume::fail("Usage: data_bench CONFIG [key=value...]");
  brume::run(brume::load_options(argv[1], {argv + 2, argv + argc}));
} catch (const std::exception& problem) {
  std::fputs(problem.what(), stderr);
  return 1;
}
