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
  const std::size_t row = count_ * size_of(dtype);  // an element for each host
  while (elements.size() >= bucket_bytes_ / 4) {
    const std::span slice = elements.first(std::min(elements.size(), bucket_bytes_) / row * row);
    running_.push_back(mpi_.submit([this, dtype, slice] { sum_in_place(dtype, slice); }));
    elements = elements.subspan(slice.size());
  }
  Bucket& bucket = filling_[dtype];
  bucket.pieces.push_back(elements);
  bucket.bytes += elements.size();
  if (bucket.bytes >= bucket_bytes_) send_off(dtype, bucket);
}

void Sums::finish() {
  for (auto& [dtype, bucket] : std::exchange(filling_, {}))
    if (bucket.bytes > 0) send_off(dtype, bucket);
  if (!running_.empty()) running_.back().wait();  // none may touch the tensors once an error is thrown
  for (std::future<void>& each : std::exchange(running_, {})) each.get();
}

void Sums::send_off(DType dtype, Bucket& bucket) {
  running_.push_back(
      mpi_.submit([this, dtype, full = std::exchange(bucket, {})] { sum_packed(dtype, full); }));
}

void Sums::sum_packed(DType dtype, const Bucket& bucket) {
  const Index row = count_ * size_of(dtype);
  packed_.resize(ceil_div(static_cast<Index>(bucket.bytes), row) * row);
  std::byte* place = packed_.data();
  for (const std::span<std::byte> piece : bucket.pieces) place = std::ranges::copy(piece, place).out;
  sum_in_place(dtype, packed_);
  place = packed_.data();
  for (const std::span<std::byte> piece : bucket.pieces) {
    std::copy_n(place, piece.size(), piece.data());
    place += piece.size();
  }
}

void Sums::sum_in_place(DType dtype, std::span<std::byte> bytes) {
  const Index part = std::ssize(bytes) / count_;
  received_.resize(std::max(received_.size(), bytes.size()));
  mpi_.all_to_all(bytes, received_);
  const auto add = dtype == DType::F32 ? add_up<float> : add_up<BFloat16>;
  add(received_.data(), count_, part / size_of(dtype), &bytes[rank_ * part]);
  mpi_.all_gather(bytes);
}

}  // namespace brume::cluster
