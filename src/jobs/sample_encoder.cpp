#include "jobs/sample_encoder.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/log.h"
#include "base/progress.h"
#include "base/random.h"
#include "data/workers.h"
#include "jobs/batch_axis.h"
#include "jobs/pass_log.h"

namespace brume {
namespace {

// Has `encode` make an entry for each key that the cache lacks, `at_once` at a time, from what `fetch` makes
// ready on other threads.
void fill_in(const Cache& cache, const std::string& what, const std::vector<Digest>& keys, int threads,
             Index at_once, const std::function<Item(Index)>& fetch,
             const std::function<std::vector<Arrays>(std::span<Item>)>& encode) {
  std::unordered_set<std::string> present = cache.stored_keys();
  std::vector<Index> missing;
  for (const auto& [number, key] : std::views::enumerate(keys))
    if (present.insert(key.text()).second) missing.push_back(number);
  const Index count = std::ssize(missing);
  log::info("Encoding {} of {} {}; the cache is {}", count, std::unordered_set(std::from_range, keys).size(),
            what, cache.folder());

  Progress progress("Encoding " + what, count);
  Prefetcher<Item> inputs(0, count, threads, [&](Index i) { return fetch(missing[i]); });
  Workers<Index> writers(threads);
  for (Index done = 0; done < count; progress.update(done)) {
    std::vector<Item> items(std::min(at_once, count - done));
    for (Item& item : items) item = inputs.next();
    for (const Arrays& entry : encode(items)) {
      writers.push([&cache, key = keys[missing[done]], entry] { return cache.store(key, entry); });
      if (done++ == 0) cache.require_room(writers.pop() * (count - 1));
      if (writers.is_busy()) writers.pop();
    }
  }
  while (!writers.empty()) writers.pop();
}

}  // namespace

Arrays gather(std::span<const Item> items, const TensorTypes& types) {
  Arrays batch;
  for (const auto& [name, type] : types) {
    std::vector<Array> rows;
    for (const Item& item : items) {
      const auto found = item.tensors.find(name);
      rows.push_back(found == item.tensors.end() ? Array(type.dtype, type.shape) : found->second);
    }
    const Array& joined = batch[name] = stack(rows);
    if (joined.dtype() == DType::U8) batch[name] = to_signed_unit(joined);
  }
  return batch;
}

Array draw_latents(const Arrays& sample, const Options& options, Index step, Index index) {
  const Array& means = sample.at("mean");
  if (!sample.contains("deviation")) return means;
  const std::span mean = means.values<float>();
  const std::span deviation = sample.at("deviation").values<float>();
  Array latents = Random(options.seed, "latents", step, index).normal(means.shape());
  for (Index i = 0; float& value : latents.values<float>()) {
    value = mean[i] + (deviation[i] * value);
    ++i;
  }
  return latents;
}

SampleEncoder::SampleEncoder(Engine& engine, const Family& family, const SampleLayout& layout,
                             const Options& options)
    : engine_(&engine),
      family_(&family),
      layout_(&layout),
      options_(&options),
      text_(engine, family),
      autoencoder_(family.autoencoder(engine)) {}

void SampleEncoder::load(Role role) {
  if (loaded_.insert(role).second) load_frozen(*engine_, *family_, {role});
}

void SampleEncoder::release() {
  for (const Role role : std::exchange(loaded_, {})) release_frozen(*engine_, *family_, {role});
  text_ = {*engine_, *family_};  // the weights may be held otherwise next time
}

void SampleEncoder::encode(std::span<Item> items) {
  const auto run = [&](const auto& encoder, Role role, const TensorTypes& inputs) {
    load(role);
    const Arrays batch = gather(items, inputs);
    const Arrays results =
        timed_pass(role == Role::TextEncoder ? "encode_text" : "encode", [&] { return encoder(batch); });
    for (const auto [row, item] : std::views::enumerate(items))
      if (item.tensors.contains(inputs.begin()->first)) item.tensors.merge(row_of(results, row));
  };
  const auto first_with = [&](const std::string& name) {
    return std::ranges::find_if(items, [&](const Item& item) { return item.tensors.contains(name); });
  };
  if (const auto item = first_with("pixels"); item != items.end())
    run([&](const Arrays& in) { return autoencoder_->encode(in.at("pixels")); }, Role::ImageEncoder,
        {{"pixels", item->tensors.at("pixels").type()}});
  if (!options_->train_text_encoder && first_with(layout_->tokens().begin()->first) != items.end())
    run([&](const Arrays& in) { return text_({in}).front(); }, Role::TextEncoder, layout_->tokens());
}

Arrays SampleEncoder::encode_text(const Arrays& tokens) {
  return encode_texts(std::array{Item{.tensors = tokens}}).front();
}

std::vector<Arrays> SampleEncoder::encode_texts(std::span<const Item> captions) {
  load(Role::TextEncoder);
  std::vector<Arrays> batches;
  for (const Item& caption : captions) batches.push_back(stack({&caption.tensors, 1}));
  batches = text_(batches);
  for (Arrays& batch : batches) batch = row_of(batch, 0);
  return batches;
}

Arrays SampleEncoder::encode_picture(Item item) {
  encode({&item, 1});
  item.tensors.erase("pixels");
  return item.tensors;
}

void SampleEncoder::mend(const EncodingCache& cache, Item& item, const Preparation& preparation) {
  const auto restore = [&](const Cache& folder, const Digest& key, const Arrays& entry) {
    folder.store(key, entry);
    item.tensors.insert_range(entry);
    release();
  };
  if (!item.tensors.contains("text")) {
    const Arrays tokens = preparation.tokens_of(item.caption);
    restore(cache.text, EncodingCache::key_of(tokens), encode_text(tokens));
  }
  if (item.tensors.contains("pixels")) {
    Item picture = item;
    std::erase_if(picture.tensors,
                  [](const auto& named) { return named.first != "pixels" && named.first != "loss_mask"; });
    restore(cache.latents, cache.key_of(item), encode_picture(picture));
  }
}

void SampleEncoder::fill(const EncodingCache& cache, std::span<const Item> items,
                         const Preparation& preparation) {
  const std::set<std::string_view> distinct(std::from_range, std::views::transform(items, &Item::caption));
  const std::vector<std::string> captions(distinct.begin(), distinct.end());
  std::vector<Digest> keys(captions.size());
  const int tokenizers = options_->tokenize_captions_num_proc;
  in_parallel(std::ssize(keys), tokenizers,
              [&](Index i) { keys[i] = EncodingCache::key_of(preparation.tokens_of(captions[i])); });
  fill_in(
      cache.text, "captions", keys, tokenizers, text_.batches_at_once(),
      [&](Index i) { return Item{.tensors = preparation.tokens_of(captions[i])}; },
      [&](std::span<Item> some) { return encode_texts(some); });
  release();  // so that the two encoders need not fit together

  keys.assign_range(std::views::transform(items, [&](const Item& item) { return cache.key_of(item); }));
  const auto decode = [&](Index i) {
    Item item = items[i];
    preparation.add_pixels(item);
    return item;
  };
  // A clip may take hundreds of megabytes, and far longer to encode than to decode.
  const int decoders = layout_->frame().frames > 1 ? 1 : options_->transform_images_num_proc;
  fill_in(cache.latents, layout_->clips() ? "clips" : "pictures", keys, decoders, 1, decode,
          [&](std::span<Item> one) { return std::vector{encode_picture(one.front())}; });
  release();
}

}  // namespace brume
