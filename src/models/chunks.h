#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "graph/tensor.h"

// Networks that take a clip a few frames at a time, so that their memory does not grow with its length. Clips
// and their chunks are [batch, frames, height, width, channels].
namespace brume {

struct Chunk {
  Tensor frames;
  Tensors caches;  // what a network passes from each chunk to the next; the first chunk is given none
};

// Runs such a network over whole clips: on the first frame, and then on `step` frames at a time. Every chunk
// must leave caches of the same types, so two programs serve all clips of a size. Caches stay on the engine.
class ChunkedNetwork {
 public:
  using Trace = std::function<Chunk(const Chunk&)>;

  // Its arguments, results and caches pass through the buffers below "name/".
  ChunkedNetwork(Engine& engine, std::string name, Index step, Trace trace);

  // The clip has one frame more than a multiple of `step`. It may be U8, which the trace then converts.
  void operator()(const Array& clip, const std::function<void(const Array&)>& receive_chunk);
  Array operator()(const Array& clip);

 private:
  struct Version {
    TensorType frame;  // a clip of one
    bool is_still;     // then no caches are stored, and there is no later program
    std::unique_ptr<Program> first, later;
    Index first_frames = 0, later_frames = 0;  // that they give
  };

  const Version& version_for(const Array& clip);

  Engine* engine_;
  std::string name_;
  Index step_;
  Trace trace_;
  std::vector<Version> versions_;
};

}  // namespace brume
