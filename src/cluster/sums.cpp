#include "cluster/sums.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"

namespace brume::cluster {
namespace {

constexpr Index kMiB = Index{1} << 20;

// terms [hosts, size] -> sums [size]
template <class T>
void add_up(const std::byte* terms, Index hosts, Index size, std::byte* sums) {
  constexpr Index kTile = 1024;
  std::array<float, kTile> tile{};
  for (Index first = 0; first < size; first += kTile) {
    const Index length = std::min(kTile, size - first);
    tile.fill(-0.0F);  // adding to it changes nothing, not even a zero's sign
    for (Index host = 0; host < hosts; ++host) {
      const T* term = reinterpret_cast<const T*>(terms) + (host * size) + first;
#pragma omp simd
      for (Index i = 0; i < length; ++i) tile[i] += static_cast<float>(term[i]);
    }
    T* sum = reinterpret_cast<T*>(sums) + first;
#pragma omp simd
    for (Index i = 0; i < length; ++i) sum[i] = static_cast<T>(tile[i]);
  }
}

}  // namespace

Sums::Sums(MpiWorld& mpi, Index rank, Index count)
    : mpi_(mpi), rank_(rank), count_(count), bucket_bytes_(std::clamp<Index>(count, 4, 64) * kMiB) {}

void Sums::start(DType dtype, std::span<std::byte> elements) {
  if (dtype != DType::F32 && dtype != DType::BF16) fail("Hosts cannot sum {}.", name_of(dtype));
  Bucket& bucket = filling_[dtype];
  while (!elements.empty()) {
    const std::size_t size = std::min(elements.size(), bucket_bytes_ - bucket.bytes);
    bucket.pieces.push_back(elements.first(size));
    bucket.bytes += size;
    elements = elements.subspan(size);
    if (bucket.bytes == bucket_bytes_) send_off(dtype, bucket);
  }
}

void Sums::finish() {
  for (auto& [dtype, bucket] : filling_)
    if (bucket.bytes > 0) send_off(dtype, bucket);
  if (!running_.empty()) running_.back().wait();  // none may touch the tensors once an error is thrown
  for (std::future<void>& each : std::exchange(running_, {})) each.get();
}

void Sums::send_off(DType dtype, Bucket& bucket) {
  running_.push_back(mpi_.submit([this, dtype, full = std::exchange(bucket, {})] { sum(dtype, full); }));
}

void Sums::sum(DType dtype, const Bucket& bucket) {
  const Index part = ceil_div(static_cast<Index>(bucket.bytes) / size_of(dtype), count_);  // in elements
  const std::size_t padded = part * count_ * size_of(dtype);
  for (auto* buffer : {&packed_, &received_}) buffer->resize(std::max(buffer->size(), padded));
  const std::span packed(packed_.data(), padded);

  std::byte* place = packed.data();
  for (const std::span<std::byte> piece : bucket.pieces) place = std::ranges::copy(piece, place).out;
  mpi_.all_to_all(packed, {received_.data(), padded});
  (dtype == DType::F32 ? add_up<float> : add_up<BFloat16>)(received_.data(), count_, part,
                                                           &packed[rank_ * part * size_of(dtype)]);
  mpi_.all_gather(packed);
  place = packed.data();
  for (const std::span<std::byte> piece : bucket.pieces) {
    std::copy_n(place, piece.size(), piece.data());
    place += piece.size();
  }
}

}  // namespace brume::cluster
