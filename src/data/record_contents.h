#pragma once

#include "data/picture.h"
#include "data/stream.h"
#include "formats/records/example.h"

namespace brume {

// What a record holds, once the files that it names have been fetched: a captioned picture or video, or
// encodings.
class RecordContents {
 public:
  // `file` is that of its shard. An InputError names a bad record and the cause.
  RecordContents(Record record, const std::string& file, const Stream& stream, const Options& options,
                 bool takes_videos);
  RecordContents(const RecordContents&) = delete;
  RecordContents& operator=(const RecordContents&) = delete;

  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] const std::optional<ExampleView>& encodings() const { return encodings_; }
  [[nodiscard]] PictureFiles picture() const;
  [[nodiscard]] const std::vector<FileInfo>& named_files() const { return named_files_; }

 private:
  void unpack_example(const Options& options);

  Record record_;  // with finished captions, and at least one
  std::optional<ExampleView> encodings_;
  std::vector<FileInfo> named_files_;
  std::optional<double> fps_;  // if the model takes videos
  bool is_video_ = false;
};

}  // namespace brume
