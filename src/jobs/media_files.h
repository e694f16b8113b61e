#pragma once

#include "formats/video.h"
#include "jobs/named_file.h"

// The pictures and clips that sampling starts from and ends in. Pixels are float32 in [-1, 1], with or
// without frames before their rows.
namespace brume {

// U8, cut to `size`. Unless that is fixed, it keeps its own shape at about the same area, in multiples of
// `unit`.
[[nodiscard]] Array read_picture(const NamedFile& file, const Options& options, ImageSize size, bool is_fixed,
                                 Index unit);

[[nodiscard]] std::string extension_for(Index frames);   // of a file whose name is ours to choose
void check_sample_name(const Path& file, Index frames);  // an InputError if its format cannot hold them
void write_sample(const Path& file, const Array& pixels, double fps);

}  // namespace brume
