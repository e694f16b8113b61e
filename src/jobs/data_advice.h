#pragma once

#include "data/census.h"
#include "jobs/sample_layout.h"
#include "monitor/history.h"

// What a census shows would spoil a run. Each logs a warning that ends in the remedy, or nothing.
namespace brume {

void warn_of_long_captions(const Census& census, const Family& family, const SampleLayout& layout,
                           const Options& options);
void warn_of_duplicates(const Census& census);
void warn_of_small_pictures(const Census& census, const Family& family, const SampleLayout& layout);
void warn_of_cropping(const Census& census, const Options& options);

// `batch` samples of one bucket make a step, and each epoch ends with a short batch for each bucket.
void warn_of_thin_buckets(const std::map<Extent, Index>& buckets, Index batch, const Options& options);

void warn_of_too_few(const Stream& stream, Index records, Index hosts);  // `records` is 0 if unknown

// Also gives the first of the samples that it warns of.
[[nodiscard]] std::vector<Overlap> find_overlaps(const Census& training, const Census& evaluation);

}  // namespace brume
