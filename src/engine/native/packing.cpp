#include "engine/native/packing.h"

namespace brume::native {

const dnnl::engine& onednn_engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

dnnl::stream& onednn_stream() {
  thread_local dnnl::stream stream(onednn_engine());
  return stream;
}

void reorder(const dnnl::memory::desc& from, std::byte* source, const dnnl::memory::desc& to,
             std::byte* destination) {
  dnnl::memory input(from, onednn_engine(), source);
  dnnl::memory output(to, onednn_engine(), destination);
  dnnl::reorder(input, output).execute(onednn_stream(), input, output);
}

}  // namespace brume::native
