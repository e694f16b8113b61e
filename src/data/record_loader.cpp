#include "data/record_loader.h"

#include <algorithm>
#include <ranges>

#include "base/random.h"
#include "data/record_contents.h"

namespace brume {

Index bytes_of(std::span<const Loaded> records) {
  return std::ranges::fold_left(std::views::transform(records, &Loaded::bytes), Index{0}, std::plus());
}

RecordLoader::RecordLoader(std::shared_ptr<const Stream> stream, const Options& options,
                           const Batching& batching)
    : stream_(std::move(stream)),
      options_(&options),
      batching_(batching),
      buckets_(options, batching),
      augmentation_(options) {}

Look RecordLoader::look_at(const Ticket& ticket) const {
  return augmentation_.draw(
      {ticket.turn.epoch, (ticket.turn.place * options_->data_host_count) + options_->data_host_index});
}

Loaded RecordLoader::load(DrawnRecord drawn, const std::string& file) const {
  const Turn turn = drawn.ticket.turn;
  const auto contents = std::make_shared<const RecordContents>(std::move(drawn.record), file, *stream_,
                                                               *options_, batching_.clips.has_value());
  const Record& record = contents->record();
  const Index choice =
      Random(options_->seed, "caption", turn.epoch, turn.place).below(std::ssize(record.captions));
  Loaded loaded{
      .ticket = drawn.ticket,
      .item = {.source = record.where, .caption = record.captions[choice], .serialized = record.example},
      .bytes = record.size()};
  Item& item = loaded.item;
  if (const std::optional<ExampleView>& encodings = contents->encodings()) {
    item.features = {contents, &*encodings};
    const auto source = encodings->bytes.find("source_digest");  // two encodings of one file differ
    const bool names_source = source != encodings->bytes.end() && !source->second.empty();
    if (batching_.one_epoch) item.content = digest_of(names_source ? source->second.front() : record.example);
    if (batching_.measure) batching_.measure(item);
    for (const Array& tensor : std::views::values(item.tensors)) loaded.bytes += tensor.type().bytes();
  } else {
    item.decode = [contents, masked = options_->masked_loss](const Framing& framing, Index frames) {
      return contents->picture().decode(framing, frames, masked);
    };
    measure(loaded, contents->picture());
  }
  augmentation_.reword(item, look_at(drawn.ticket));
  return loaded;
}

void RecordLoader::measure(Loaded& loaded, const PictureFiles& files) const {
  Item& item = loaded.item;
  const PictureFacts facts = files.inspect();
  item.original = facts.size;
  if (batching_.one_epoch) item.content = files.digest();
  if (const std::optional<ClipLengths>& lengths = buckets_.lengths(); lengths && facts.video) {
    item.frames = lengths->of(*facts.video, files.name);
    loaded.video = facts.video;
    loaded.video_name = files.name;
  }
  cut(loaded, {buckets_.nearest(item.original), item.frames});
}

void RecordLoader::cut(Loaded& loaded, Extent bucket) const {
  if (loaded.item.bucket() == bucket) return;
  Augmentation::frame(loaded.item, bucket.size, look_at(loaded.ticket));
  loaded.item.frames = bucket.frames;
  loaded.item.tensors.clear();
  loaded.is_prepared = false;
}

}  // namespace brume
