#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/storage.h"

// Files that hold many samples, read as streams.
namespace brume {

inline constexpr Index kLargestRecord = Index{1} << 30;  // bytes

inline constexpr std::string_view kTakesNoVideos =
    "This model trains on still pictures. Give it images, or train a video model such as wan-t2v-1.3b.";

// A picture or a video as a record holds it: its file's bytes, or else the path that the record gives for
// that file.
struct Media {
  std::string bytes;
  std::string path;

  [[nodiscard]] bool empty() const { return bytes.empty() && path.empty(); }
};

// A position in one file. Only that format's reader knows what its numbers mean. The default is the start.
struct Mark {
  Index offset = 0;
  Index row = 0;

  auto operator<=>(const Mark&) const = default;
};

struct Record {
  Mark mark;            // seeking here gives this record again
  std::string where;    // for people: "data/0.parquet, row 12"
  std::string problem;  // if it is damaged: how, as a sentence. The members below are then empty.
  Index lost = 1;       // the records that went with it, as far as is known

  Media image;  // or video
  Media mask;
  std::vector<std::string> captions;  // none if it has no caption; several are alternatives
  std::string example;                // in place of all those: a serialized tf.train.Example

  [[nodiscard]] Index size() const {
    return std::ssize(image.bytes) + std::ssize(mask.bytes) + std::ssize(example);
  }
};

// The bytes [begin, end) of a file stand for a share of its records. Parts that tile the file give each
// record exactly once, in about that proportion, and a reader fetches as little of the other parts as its
// format allows.
struct FilePart {
  FileInfo file;
  Index begin = 0;
  Index end = file.size;

  // For formats in which a row's place cannot be found without reading all that comes before it.
  [[nodiscard]] bool holds_row(Index row) const;
};

struct Columns {
  std::string image = "image";
  std::string caption = "text";
  std::string mask;           // empty: none is read
  bool needs_caption = true;  // otherwise a table may lack that column
  std::string video = "video";
  bool takes_videos = false;  // a row's video then takes the place of its image
  bool takes_first = false;   // for the images' column, if no other is named like one
};

// Reads one part in order, holding little memory. Damage becomes a record with a `problem`, after which
// reading goes on with whatever can still be found. It throws only what Storage does, and a ColumnError.
class RecordReader {
 public:
  RecordReader() = default;
  RecordReader(const RecordReader&) = delete;
  RecordReader& operator=(const RecordReader&) = delete;
  virtual ~RecordReader() = default;

  [[nodiscard]] virtual std::optional<Record> next() = 0;  // nothing at the end

  // Where next() would go on. Marks grow from record to record.
  [[nodiscard]] virtual Mark mark() const = 0;
  // To any mark that a reader of the same part gave, fetching as little that comes before it as can be.
  virtual void seek(Mark mark) = 0;

  // Of all its records, if the file says so without being read through.
  [[nodiscard]] virtual std::optional<Index> count() { return std::nullopt; }
};

// A table lacks a column that was asked for, or has it in a type that cannot serve.
class ColumnError : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace brume
