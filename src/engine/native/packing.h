#pragma once

#include <oneapi/dnnl/dnnl.hpp>

namespace brume::native {

// The engine and the stream of every oneDNN call.
[[nodiscard]] const dnnl::engine& onednn_engine();
[[nodiscard]] dnnl::stream& onednn_stream();

// A weight's row-major layout, and the one that a primitive reads fastest.
struct Packing {
  dnnl::memory::desc plain;
  dnnl::memory::desc packed;
};

void reorder(const dnnl::memory::desc& from, std::byte* source, const dnnl::memory::desc& to,
             std::byte* destination);

}  // namespace brume::native
