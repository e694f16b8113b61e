#pragma once

#include <map>
#include <vector>

#include "base/dtype.h"
#include "cluster/mpi_world.h"

namespace brume::cluster {

// Hosts::start_sum and finish_sums. Large tensors are cut into slices, and small ones joined into buckets.
// Each host adds up its part of one, in float32 and in the order of the ranks, and all then fetch the parts.
class Sums {
 public:
  Sums(MpiWorld& mpi, Index rank, Index count);

  void start(DType dtype, std::span<std::byte> elements);
  void finish();

 private:
  struct Bucket {
    std::vector<std::span<std::byte>> pieces;
    std::size_t bytes = 0;
  };

  void send_off(DType dtype, Bucket& bucket);
  void sum_packed(DType dtype, const Bucket& bucket);
  void sum_in_place(DType dtype, std::span<std::byte> bytes);  // which divide evenly between the hosts

  MpiWorld& mpi_;
  Index rank_;
  Index count_;
  std::size_t bucket_bytes_;
  std::map<DType, Bucket> filling_;
  std::vector<std::future<void>> running_;
  std::vector<std::byte> packed_;  // these two are for MPI's thread
  std::vector<std::byte> received_;
};

}  // namespace brume::cluster
