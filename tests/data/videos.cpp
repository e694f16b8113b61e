#include "data/videos.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

namespace brume::testing {

constexpr float kBrightnessStep = 5;

void write_ramp(const Path& file, Index frames, double fps, ImageSize size) {
  const Array pixels(DType::F32, {frames, size.height, size.width, 3});
  for (Index i = 0; i < frames; ++i)
    std::ranges::fill(pixels.row(i).values<float>(), (kBrightnessStep * static_cast<float>(i) / 127.5F) - 1);
  write_video(file, pixels, fps);
}

std::vector<Index> ramp_frames(const Array& pixels) {
  const Index frames = pixels.shape().size() == 4 ? pixels.shape()[0] : 1;
  std::vector<Index> shown(frames);
  for (Index i = 0; i < frames; ++i)
    shown[i] = std::lround(static_cast<float>(pixels.values<std::uint8_t>()[i * pixels.size() / frames]) /
                           kBrightnessStep);
  return shown;
}

std::string logged_by(const std::function<void()>& action) {
  ::testing::internal::CaptureStderr();
  EXPECT_NO_THROW(action());
  return ::testing::internal::GetCapturedStderr();
}

}  // namespace brume::testing
