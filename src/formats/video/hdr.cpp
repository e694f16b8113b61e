#include "formats/video/hdr.h"

#include <array>
#include <cmath>
#include <cstring>

#include "formats/image/colour.h"

namespace brume::video {
namespace {

constexpr int kSteps = 1 << 14;
constexpr float kHlgPeak = 1000;  // nits, on the reference display of ITU-R BT.2100

// A function of [0, 1].
class Table {
 public:
  explicit Table(double (*function)(double)) : values_(kSteps + 1) {
    for (int i = 0; i <= kSteps; ++i) values_[i] = static_cast<float>(function(1.0 * i / kSteps));
  }

  float operator()(float x) const { return values_[std::lrint(std::min(x, 1.0F) * kSteps)]; }

 private:
  std::vector<float> values_;
};

double hlg_scene_light(double signal) {
  return signal <= 0.5 ? signal * signal / 3
                       : (std::exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12;
}

}  // namespace

bool is_hdr(AVColorTransferCharacteristic transfer) {
  return transfer == AVCOL_TRC_SMPTE2084 || transfer == AVCOL_TRC_ARIB_STD_B67;
}

std::vector<image::Pixel> tone_mapped(const AVFrame& rgba, AVColorTransferCharacteristic transfer) {
  static const Table pq(image::nits_of_pq);
  static const Table hlg(hlg_scene_light);
  static const Table srgb(image::srgb_signal_of);
  const bool is_pq = transfer == AVCOL_TRC_SMPTE2084;
  std::vector<image::Pixel> pixels;
  pixels.reserve(Index{rgba.height} * rgba.width);
  for (Index y = 0; y < rgba.height; ++y) {
    for (Index x = 0; x < rgba.width; ++x) {
      std::array<std::uint16_t, 4> samples{};
      std::memcpy(samples.data(), rgba.data[0] + (y * rgba.linesize[0]) + (x * sizeof(samples)),
                  sizeof(samples));
      std::array<float, 3> light{};
      for (int i = 0; i < 3; ++i) light[i] = (is_pq ? pq : hlg)(static_cast<float>(samples[i]) / UINT16_MAX);
      const float luminance = (0.2627F * light[0]) + (0.6780F * light[1]) + (0.0593F * light[2]);
      const float gain = is_pq ? 1 : kHlgPeak * std::pow(luminance, 0.2F);
      image::Pixel pixel = samples[3] >> 8U;
      for (int i = 2; i >= 0; --i)
        pixel = (pixel << 8U) |
                std::lrint(255 * srgb(static_cast<float>(image::shown_light_of(gain * light[i]))));
      pixels.push_back(pixel);
    }
  }
  return pixels;
}

}  // namespace brume::video
