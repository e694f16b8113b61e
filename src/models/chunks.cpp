#include "models/chunks.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/time_spent.h"
#include "graph/graph.h"

namespace brume {
namespace {

const AxisNames kClipAxes{"batch", "", "", "", ""};

TensorType with_frames(TensorType type, Index count) {
  type.shape[1] = count;
  return type;
}

// The bytes of `count` frames of one clip of a batch.
std::span<std::byte> frames_of(const Array& clips, Index clip, Index begin, Index count) {
  const std::span all = clips.row(clip).bytes();
  const std::size_t frame = all.size() / clips.shape()[1];
  return all.subspan(begin * frame, count * frame);
}

void copy_frames(const Array& from, Index begin, Index count, const Array& to, Index to_begin) {
  for (Index clip = 0; clip < from.shape()[0]; ++clip)
    std::ranges::copy(frames_of(from, clip, begin, count), frames_of(to, clip, to_begin, count).begin());
}

}  // namespace

ChunkedNetwork::ChunkedNetwork(Engine& engine, std::string name, Index step, Trace trace)
    : engine_(&engine), name_(std::move(name)), step_(step), trace_(std::move(trace)) {}

const ChunkedNetwork::Version& ChunkedNetwork::version_for(const Array& clip) {
  const Index length = clip.shape()[1];
  if ((length - 1) % step_ != 0)
    fail("{} takes clips of one frame more than a multiple of {}, but this one has {}.", name_, step_,
         length);
  const TensorType frame = with_frames(clip.type(), 1);
  const bool is_still = length == 1;
  for (const Version& known : versions_)
    if (known.frame == frame && known.is_still == is_still) return known;

  const Timed timed(Activity::Compiling);
  const auto cache_buffer = [&](std::size_t i) { return std::format("{}/cache/{}", name_, i); };
  std::vector<TensorType> caches;  // that the program before has left
  const auto compile = [&](Index frames, Index& frames_given) {
    Graph graph(name_);
    Chunk in{graph.input({name_ + "/in", kClipAxes}, with_frames(frame, frames))};
    for (std::size_t i = 0; i < caches.size(); ++i)
      in.caches.push_back(graph.input({cache_buffer(i), kClipAxes}, caches[i]));
    const Chunk out = trace_(in);
    graph.output(name_ + "/out", out.frames, kClipAxes);
    frames_given = out.frames.dim(1);
    caches.clear();
    for (std::size_t i = 0; !is_still && i < out.caches.size(); ++i) {
      graph.output(cache_buffer(i), out.caches[i], kClipAxes);
      caches.push_back(out.caches[i].type());
    }
    return engine_->compile(graph);
  };
  Version version{frame, is_still};
  version.first = compile(1, version.first_frames);
  if (!is_still) version.later = compile(step_, version.later_frames);
  return versions_.emplace_back(std::move(version));
}

void ChunkedNetwork::operator()(const Array& clip, const std::function<void(const Array&)>& receive_chunk) {
  const Version& version = version_for(clip);
  const auto run = [&](Program& program, Index begin, Index count) {
    const Array chunk(clip.dtype(), with_frames(clip.type(), count).shape);
    copy_frames(clip, begin, count, chunk, 0);
    engine_->write(name_ + "/in", chunk, kClipAxes);
    program.run();
    receive_chunk(engine_->read(name_ + "/out"));
  };
  run(*version.first, 0, 1);
  for (Index begin = 1; begin < clip.shape()[1]; begin += step_) run(*version.later, begin, step_);
  engine_->release(name_ + "/");
}

Array ChunkedNetwork::operator()(const Array& clip) {
  const Version& version = version_for(clip);
  const Index length = version.first_frames + (clip.shape()[1] - 1) / step_ * version.later_frames;
  Array result;
  Index done = 0;
  (*this)(clip, [&](const Array& chunk) {
    if (done == 0) result = Array(chunk.dtype(), with_frames(chunk.type(), length).shape);
    copy_frames(chunk, 0, chunk.shape()[1], result, done);
    done += chunk.shape()[1];
  });
  return result;
}

}  // namespace brume
