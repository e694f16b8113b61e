#pragma once

#include "data/bad_samples.h"
#include "data/record_sequence.h"

namespace brume {

// How far a stream has been used, as a checkpoint keeps it.
struct StreamPosition {
  std::string stream;  // a digest of the files, and of the options that decide which records come when
  RecordSequence::Position records;
  BadSamples::Tally tally;

  [[nodiscard]] std::string to_text() const;

  // Those of all shares, from to_text() or join_positions(). An InputError if it is damaged.
  [[nodiscard]] static std::vector<StreamPosition> all_from_text(const std::string& text);
};

// One text for the positions of all shares of the data, by index, which any host's Feed::start takes.
[[nodiscard]] std::string join_positions(const std::vector<std::string>& positions);

}  // namespace brume
