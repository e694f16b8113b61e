// TIFF, through libtiff. The first page is read.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <format>
#include <vector>

#include "formats/image/colour.h"
#include "formats/image/decoder.h"

namespace brume::image {
namespace {

constexpr Index kMostChannels = 64;
constexpr Index kLargestBand = Index{1} << 31;  // bytes
constexpr Index kMostPadding = 64 << 20;        // bytes in tiles that reach past the image
constexpr Index kLargestPixel = 4 * sizeof(double);

// A file in memory, and the first complaint that libtiff has about it.
class File {
 public:
  explicit File(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    const auto ignore = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), ignore, nullptr);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
    const auto size = [](thandle_t file) -> toff_t { return static_cast<File*>(file)->bytes_.size(); };
    const auto close = [](thandle_t) { return 0; };
    tiff_.reset(
        TIFFClientOpenExt("", "rm", this, read, read, seek, close, size, nullptr, nullptr, options.get()));
    check(tiff_ != nullptr);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() = default;

  [[nodiscard]] TIFF* get() const { return tiff_.get(); }

  template <class T = std::uint16_t>
  [[nodiscard]] T tag(std::uint32_t code) const {
    T value{};
    TIFFGetFieldDefaulted(get(), code, &value);
    return value;
  }

  // Complaints count only if the step that they belong to has failed.
  void check(bool succeeded) {
    if (!succeeded && ended_) refuse_cut_short();
    if (!succeeded) refuse_damaged(error_[0] == '\0' ? "it is damaged" : error_.data());
    ended_ = false;
    error_[0] = '\0';
  }

 private:
  static tmsize_t read(thandle_t handle, void* into, tmsize_t count) {
    File& file = *static_cast<File*>(handle);
    const auto copied = static_cast<tmsize_t>(
        file.bytes_.copy(static_cast<char*>(into), count, std::min<toff_t>(file.at_, file.bytes_.size())));
    file.at_ += copied;
    file.ended_ |= copied < count;
    return copied;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    File& file = *static_cast<File*>(handle);
    if (from != SEEK_CUR) file.at_ = from == SEEK_END ? file.bytes_.size() : 0;
    return file.at_ += offset;
  }

  static int note_error(TIFF*, void* handle, const char*, const char* format, va_list arguments) {
    auto& error = static_cast<File*>(handle)->error_;
    if (error[0] == '\0') (void)std::vsnprintf(error.data(), error.size(), format, arguments);
    return 1;
  }

  std::string_view bytes_;
  toff_t at_ = 0;
  bool ended_ = false;
  std::array<char, 200> error_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

// Sample i of a row, from 0 to 1.
using ReadSample = float (*)(const std::uint8_t* row, Index i);

template <class T>
float whole_sample(const std::uint8_t* row, Index i) {
  T value{};
  std::memcpy(&value, row + (i * sizeof(T)), sizeof(T));
  if constexpr (std::is_integral_v<T>)
    return static_cast<float>(value) / static_cast<float>(std::numeric_limits<T>::max());
  else
    return static_cast<float>(value);
}

// The first sample is in the highest bits.
template <unsigned kBits>
float packed_sample(const std::uint8_t* row, Index i) {
  unsigned value = 0;
  for (Index bit = i * kBits; bit < (i + 1) * kBits; ++bit)
    value = (2 * value) + ((row[bit / 8] >> (7 - (bit % 8))) & 1U);
  return static_cast<float>(value) / ((1U << kBits) - 1);
}

ReadSample sample_reader(int format, int bits) {
  struct Kind {
    int format;
    int bits;
    ReadSample read;
  };
  static constexpr auto kKinds = std::to_array<Kind>({{SAMPLEFORMAT_UINT, 1, packed_sample<1>},
                                                      {SAMPLEFORMAT_UINT, 2, packed_sample<2>},
                                                      {SAMPLEFORMAT_UINT, 4, packed_sample<4>},
                                                      {SAMPLEFORMAT_UINT, 8, whole_sample<std::uint8_t>},
                                                      {SAMPLEFORMAT_UINT, 12, packed_sample<12>},
                                                      {SAMPLEFORMAT_UINT, 16, whole_sample<std::uint16_t>},
                                                      {SAMPLEFORMAT_UINT, 32, whole_sample<std::uint32_t>},
                                                      {SAMPLEFORMAT_INT, 8, whole_sample<std::int8_t>},
                                                      {SAMPLEFORMAT_INT, 16, whole_sample<std::int16_t>},
                                                      {SAMPLEFORMAT_INT, 32, whole_sample<std::int32_t>},
                                                      {SAMPLEFORMAT_IEEEFP, 16, whole_sample<_Float16>},
                                                      {SAMPLEFORMAT_IEEEFP, 32, whole_sample<float>},
                                                      {SAMPLEFORMAT_IEEEFP, 64, whole_sample<double>}});
  for (const Kind& kind : kKinds)
    if (kind.bits == bits && kind.format == (format == SAMPLEFORMAT_VOID ? SAMPLEFORMAT_UINT : format))
      return kind.read;
  refuse_damaged(std::format("TIFF sample format {} with {} bits is not supported", format, bits));
}

Pixel level_of(double signal) { return signal > 0 ? std::lrint(255 * std::min(signal, 1.0)) : 0; }

Header header_of(const File& file) {
  Header header{
      .stored = {file.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH), file.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH)},
      .orientation = file.tag(TIFFTAG_ORIENTATION)};
  std::uint32_t size = 0;
  const void* profile = nullptr;
  if (TIFFGetField(file.get(), TIFFTAG_ICCPROFILE, &size, &profile) == 1)
    header.colours.profile = as_text(profile, size);
  return header;
}

// Grey, RGB, CMYK and Lab, of any depth and layout. Holds one row of strips or tiles at a time.
class SampleDecoder final : public Decoder {
 public:
  explicit SampleDecoder(std::unique_ptr<File> file)
      : file_(std::move(file)),
        read_sample_(sample_reader(file_->tag(TIFFTAG_SAMPLEFORMAT), file_->tag(TIFFTAG_BITSPERSAMPLE))),
        channels_(file_->tag(TIFFTAG_SAMPLESPERPIXEL)),
        is_planar_(channels_ > 1 && file_->tag(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE),
        is_tiled_(TIFFIsTiled(file_->get()) != 0) {
    header = header_of(*file_);
    const int photometric = file_->tag(TIFFTAG_PHOTOMETRIC);
    is_inverted_ = photometric == PHOTOMETRIC_MINISWHITE;
    if (is_inverted_ || photometric == PHOTOMETRIC_MINISBLACK) {
      header.colours.model = Model::Grey;
      colours_ = 1;
    } else if (photometric == PHOTOMETRIC_SEPARATED) {
      header.colours.model = Model::Cmyk;
      colours_ = 4;
    } else if (photometric == PHOTOMETRIC_CIELAB) {
      from_lab_ = conversion_from_lab();
      header.colours = {};
    }
    if (channels_ < colours_ || channels_ > kMostChannels)
      refuse_damaged(std::format("it has {} channels", channels_));
    // Floats are linear light unless a profile describes them.
    is_linear_ = file_->tag(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_IEEEFP && header.colours.profile.empty() &&
                 colours_ < 4;
    // Editors also keep padding and saved selections in further channels.
    std::uint16_t count = 0;
    const std::uint16_t* kinds = nullptr;
    TIFFGetField(file_->get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    header.has_alpha =
        colours_ < 4 && channels_ > colours_ && count > 0 && kinds[0] != EXTRASAMPLE_UNSPECIFIED;
    is_premultiplied_ = header.has_alpha && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
  }

  void start(Index, Columns) override {
    const auto [height, width] = header.stored;
    block_ = {is_planar_ ? std::min<Index>(file_->tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), height) : 1,
              width};
    if (is_tiled_)
      block_ = {file_->tag<std::uint32_t>(TIFFTAG_TILELENGTH), file_->tag<std::uint32_t>(TIFFTAG_TILEWIDTH)};
    if (!is_within_limits(block_) || std::min(block_.height, block_.width) < 1)
      refuse_damaged("its tiles do not suit its size");
    row_bytes_ = is_tiled_ ? TIFFTileRowSize(file_->get()) : TIFFScanlineSize(file_->get());
    file_->check(row_bytes_ > 0);
    planes_ = is_planar_ ? used_channels() : 1;
    const Index size = offset_of(ceil_div(width, block_.width), 0);
    if (size > std::min(kLargestBand, (height * width * kLargestPixel) + kMostPadding))
      refuse_damaged(std::format("a row of its strips or tiles takes {} MiB", size >> 20));
    band_.resize(size);
  }

  void read_row(Index y, std::span<Pixel> row) override {
    for (; band_end_ <= y; band_end_ += block_.height) read_band(band_end_);
    for (Index left = 0; left < std::ssize(row); left += block_.width) {
      const std::uint8_t* first =
          &band_[offset_of(left / block_.width, 0) + (y % block_.height * row_bytes_)];
      for (Index x = 0; x < std::min(block_.width, std::ssize(row) - left); ++x)
        row[left + x] = pixel_at(first, x);
    }
    if (from_lab_) from_lab_(row);
  }

 private:
  [[nodiscard]] Index used_channels() const { return colours_ + (header.has_alpha ? 1 : 0); }

  [[nodiscard]] Index offset_of(Index column, Index plane) const {
    return ((column * planes_) + plane) * block_.height * row_bytes_;
  }

  void read_band(Index top) {
    TIFF* tiff = file_->get();
    const Index size = block_.height * row_bytes_;
    for (Index left = 0; left < header.stored.width; left += block_.width) {
      for (Index plane = 0; plane < planes_; ++plane) {
        std::uint8_t* into = &band_[offset_of(left / block_.width, plane)];
        if (is_tiled_)
          file_->check(TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), into, size) > 0);
        else if (is_planar_)
          file_->check(TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), into, size) > 0);
        else
          file_->check(TIFFReadScanline(tiff, into, top) > 0);
      }
    }
  }

  [[nodiscard]] Pixel pixel_at(const std::uint8_t* row, Index x) const {
    const auto sample = [&](Index channel) {
      return is_planar_ ? read_sample_(row + offset_of(0, channel), x)
                        : read_sample_(row, (x * channels_) + channel);
    };
    const float alpha = header.has_alpha ? sample(colours_) : 1;
    Pixel pixel = 0;
    for (Index channel = 0; channel < colours_; ++channel) {
      float value = is_premultiplied_ ? sample(channel) / alpha : sample(channel);
      if (is_inverted_) value = 1 - value;
      if (from_lab_ && channel > 0) value += (value < 0.5F ? 128.0F : -128.0F) / 255;  // a and b are signed
      pixel |= level_of(is_linear_ ? srgb_signal_of(value) : value) << (8 * channel);
    }
    if (colours_ == 1) pixel *= 0x01'01'01;
    return colours_ == 4 ? pixel : pixel | (level_of(alpha) << 24U);
  }

  std::unique_ptr<File> file_;
  ReadSample read_sample_;
  Index channels_;
  Index colours_ = 3;  // the first so many channels
  bool is_planar_;
  bool is_tiled_;
  bool is_inverted_ = false;
  bool is_linear_ = false;
  bool is_premultiplied_ = false;
  Conversion from_lab_;
  ImageSize block_;  // a tile, a strip of one channel, or a row
  Index row_bytes_ = 0;
  Index planes_ = 1;
  Index band_end_ = 0;
  std::vector<std::uint8_t> band_;  // [blocks across, planes, rows of a block, row_bytes_]
};

// Palettes, YCbCr and the rest, as libtiff turns them into RGB.
class ConvertingDecoder final : public WholeImageDecoder {
 public:
  explicit ConvertingDecoder(std::unique_ptr<File> file) : file_(std::move(file)) {
    header = header_of(*file_);
    std::array<char, 1024> cause{};
    if (TIFFRGBAImageOK(file_->get(), cause.data()) == 0) refuse_damaged(cause.data());
  }

 protected:
  Plane decode() override {
    const auto [height, width] = header.stored;
    pixels_.resize(height * width);
    // Asked for the file's own orientation, it leaves the rows as they are stored.
    file_->check(
        TIFFReadRGBAImageOriented(file_->get(), width, height, pixels_.data(), header.orientation, 1) == 1);
    return {unsigned_data(pixels_.data()), width * Index{sizeof(Pixel)}};
  }

 private:
  std::unique_ptr<File> file_;
  std::vector<Pixel> pixels_;
};

}  // namespace

std::unique_ptr<Decoder> open_tiff(std::string_view bytes) {
  auto file = std::make_unique<File>(bytes);
  constexpr std::array kPlain{PHOTOMETRIC_MINISWHITE, PHOTOMETRIC_MINISBLACK, PHOTOMETRIC_RGB,
                              PHOTOMETRIC_SEPARATED, PHOTOMETRIC_CIELAB};
  std::uint16_t photometric = 0;
  if (TIFFGetField(file->get(), TIFFTAG_PHOTOMETRIC, &photometric) == 1 &&
      std::ranges::contains(kPlain, photometric))
    return std::make_unique<SampleDecoder>(std::move(file));
  return std::make_unique<ConvertingDecoder>(std::move(file));
}

}  // namespace brume::image
