#pragma once

#include <deque>
#include <functional>

#include "formats/records/byte_stream.h"
#include "formats/text.h"

namespace brume::tables {

inline constexpr Index kLongestTextRow = Index{64} << 20;  // bytes

// A stretch of a text file, as UTF-8.
struct Passage {
  Index offset = 0;
  std::string text;
  std::string problem;  // in place of the text, if it is too long or not text
  bool is_cut = false;  // the file ended first
};

// A text file in pieces. Its syntax is found among the code units, so positions are those of the ByteStream
// in every encoding.
class TextStream {
 public:
  // Is given one run of code units after another, each narrowed to a char, and says where in one to stop.
  using Scanner = std::function<std::size_t(std::string_view)>;

  TextStream(const Storage& storage, const FileInfo& file);

  [[nodiscard]] ByteStream& bytes() { return bytes_; }
  [[nodiscard]] Index start() const { return start_; }  // after the byte order mark
  [[nodiscard]] Index position() const;
  void seek(Index position);
  void seek_line(Index position);  // to the first that starts there or later
  [[nodiscard]] bool at_end();

  // A line that is yet to be passed, without its line end. Null at the end.
  [[nodiscard]] const Passage* line(Index ahead = 0);
  void pass_lines(Index count);

  // These go on after the last line that was asked for.
  [[nodiscard]] std::string_view peek(Index units);
  Passage read_until(const Scanner& find_end);

 private:
  void pass(Index units) { bytes_.seek(bytes_.position() + units * unit_size_); }

  ByteStream bytes_;
  TextEncoding encoding_;
  Index unit_size_;
  Index start_ = 0;
  std::string narrowed_;
  std::deque<Passage> lines_;
};

}  // namespace brume::tables
