#include "formats/image/colour.h"

#include <lcms2.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <map>
#include <mutex>
#include <vector>

namespace brume::image {
namespace {

using Profile = std::unique_ptr<void, cmsBool (*)(cmsHPROFILE)>;
using Transform = std::shared_ptr<void>;

// Codes of ITU-T H.273. Other transfer curves, HLG among them, are made to be shown as sRGB's is.
constexpr int kSrgb = 0;  // stands for all codes but these
constexpr int kBt2020 = 9;
constexpr int kDisplayP3 = 12;
constexpr int kLinear = 8;
constexpr int kPerceptualQuantizer = 16;

bool has_other_codes(const Colours& colours) {
  return colours.primaries == kBt2020 || colours.primaries == kDisplayP3 || colours.transfer == kLinear ||
         colours.transfer == kPerceptualQuantizer;
}

cmsCIExyYTRIPLE chromaticities(int primaries) {
  if (primaries == kBt2020) return {{0.708, 0.292, 1}, {0.170, 0.797, 1}, {0.131, 0.046, 1}};
  if (primaries == kDisplayP3) return {{0.680, 0.320, 1}, {0.265, 0.690, 1}, {0.150, 0.060, 1}};
  return {{0.640, 0.330, 1}, {0.300, 0.600, 1}, {0.150, 0.060, 1}};
}

// Light as a share of white, for a signal from 0 to 1.
double light_of(double signal, int transfer) {
  if (transfer == kLinear) return signal;
  if (transfer != kPerceptualQuantizer)
    return signal <= 0.04045 ? signal / 12.92 : std::pow((signal + 0.055) / 1.055, 2.4);
  return shown_light_of(nits_of_pq(signal));
}

// Takes over `curve`.
Profile rgb_profile(int primaries, cmsToneCurve* curve) {
  if (curve == nullptr) throw std::bad_alloc();
  const cmsCIExyY d65{0.3127, 0.3290, 1};
  const cmsCIExyYTRIPLE corners = chromaticities(primaries);
  Profile profile(cmsCreateRGBProfile(&d65, &corners, std::array{curve, curve, curve}.data()),
                  cmsCloseProfile);
  cmsFreeToneCurve(curve);
  if (!profile) throw std::bad_alloc();
  return profile;
}

Profile profile_of(const Colours& colours) {
  if (!colours.profile.empty())
    return {cmsOpenProfileFromMem(colours.profile.data(), colours.profile.size()), cmsCloseProfile};
  std::array<cmsUInt16Number, 256> table{};
  for (int i = 0; i < 256; ++i) table[i] = std::lround(65535 * light_of(i / 255.0, colours.transfer));
  return rgb_profile(colours.primaries, cmsBuildTabulatedToneCurve16(nullptr, table.size(), table.data()));
}

// Null if the profile is broken, or of another model than the format.
Transform transform_between(const Profile& from, cmsUInt32Number format, const Profile& to,
                            cmsUInt32Number result) {
  if (!to) throw std::bad_alloc();
  cmsHTRANSFORM made = cmsCreateTransform(from.get(), format, to.get(), result, INTENT_PERCEPTUAL, 0);
  return made == nullptr ? nullptr : Transform(made, cmsDeleteTransform);
}

// Where a profile is curves and a matrix, as those of cameras are, each channel adds its own share to the
// light. Tables of those shares are several times faster than the transform that they are measured from.
class AdditiveTables {
 public:
  explicit AdditiveTables(const Transform& to_linear_srgb) {
    const auto light = [&](Pixel pixel) {
      std::array<float, 3> rgb{};
      cmsDoTransform(to_linear_srgb.get(), &pixel, rgb.data(), 1);
      return rgb;
    };
    const std::array black = light(0);
    for (unsigned channel = 0; channel < 3; ++channel) {
      for (Pixel level = 0; level < 256; ++level) {
        const std::array own = light(level << (8 * channel));
        for (int i = 0; i < 3; ++i)
          shares_[channel][level][i] =
              std::lround(kWhite * std::fmin(std::fmax(own[i] - (channel == 0 ? 0 : black[i]), -8.0F), 8.0F));
      }
    }
    for (int i = 0, level = 0; i <= kWhite; levels_[i++] = level)
      while (level < 255 && i > kWhite * light_of((level + 0.5) / 255, kSrgb)) ++level;
  }

  void convert(std::span<Pixel> pixels) const {
    for (Pixel& pixel : pixels) {
      const Share& red = shares_[0][pixel & 0xffU];
      const Share& green = shares_[1][(pixel >> 8U) & 0xffU];
      const Share& blue = shares_[2][(pixel >> 16U) & 0xffU];
      const auto level = [&](int i) -> Pixel {
        return levels_[std::min(std::max(red[i] + green[i] + blue[i], 0), kWhite)];
      };
      pixel = level(0) | (level(1) << 8U) | (level(2) << 16U);
    }
  }

 private:
  static constexpr int kWhite = 1 << 14;
  using Share = std::array<int, 4>;  // of red, green and blue light, padded

  std::array<std::array<Share, 256>, 3> shares_{};
  std::array<std::uint8_t, kWhite + 1> levels_{};
};

// The many variants of the sRGB profile move no channel by more than a level.
bool changes_nothing(const Conversion& convert) {
  std::vector<Pixel> before(4096);
  for (Pixel i = 0; i < before.size(); ++i)
    before[i] = 17 * ((i % 16) | ((i / 16 % 16) << 8U) | ((i / 256) << 16U));
  std::vector<Pixel> after = before;
  convert(after);
  return std::ranges::equal(std::as_bytes(std::span(before)), std::as_bytes(std::span(after)),
                            [](std::byte a, std::byte b) {
                              return std::abs(std::to_integer<int>(a) - std::to_integer<int>(b)) <= 1;
                            });
}

// Empty if the profile is of no use.
Conversion direct_conversion(const Profile& from, cmsUInt32Number format) {
  const Transform transform =
      transform_between(from, format, Profile(cmsCreate_sRGBProfile(), cmsCloseProfile), TYPE_RGBA_8);
  if (!transform) return {};
  return [transform](std::span<Pixel> pixels) {
    cmsDoTransform(transform.get(), pixels.data(), pixels.data(), pixels.size());
  };
}

// Empty if the samples are to be taken as they are.
Conversion build_conversion(const Colours& colours) {
  const Profile from = profile_of(colours);
  if (!from) return {};
  cmsUInt32Number format = colours.model == Model::Cmyk ? TYPE_CMYK_8 : TYPE_RGBA_8;
  if (colours.model == Model::Grey && cmsGetColorSpace(from.get()) == cmsSigGrayData)
    format = TYPE_GRAY_8 | EXTRA_SH(3);
  if (cmsIsMatrixShaper(from.get()) == 0 || cmsIsCLUT(from.get(), INTENT_PERCEPTUAL, LCMS_USED_AS_INPUT) != 0)
    return direct_conversion(from, format);
  const Transform transform =
      transform_between(from, format, rgb_profile(kSrgb, cmsBuildGamma(nullptr, 1)), TYPE_RGB_FLT);
  if (!transform) return {};
  const Conversion convert =
      std::bind_front(&AdditiveTables::convert, std::make_shared<AdditiveTables>(transform));
  return changes_nothing(convert) ? Conversion() : convert;
}

Conversion kept_conversion(const Colours& colours) {
  constexpr std::size_t kMostKept = 32;
  static std::mutex mutex;
  static std::map<Colours, Conversion> kept;
  const std::scoped_lock lock(mutex);
  if (const auto found = kept.find(colours); found != kept.end()) return found->second;
  errno = 0;
  const Conversion convert = build_conversion(colours);
  if (!convert && errno == ENOMEM) throw std::bad_alloc();
  if (kept.size() == kMostKept) kept.clear();
  return kept[colours] = convert;
}

// For inks that no profile describes.
Pixel subtract_inks(Pixel inks) {
  const Pixel light = ~inks;
  Pixel pixel = 0;
  for (const unsigned shift : {0U, 8U, 16U})
    pixel |= ((((light >> shift) & 0xffU) * (light >> 24U)) + 127) / 255 << shift;
  return pixel;
}

}  // namespace

Conversion conversion_from_lab() {
  static const Conversion convert =
      direct_conversion({cmsCreateLab4Profile(nullptr), cmsCloseProfile}, TYPE_Lab_8 | EXTRA_SH(1));
  if (!convert) throw std::bad_alloc();
  return convert;
}

double srgb_signal_of(double light) {
  return light <= 0.0031308 ? 12.92 * light : (1.055 * std::pow(light, 1 / 2.4)) - 0.055;
}

double nits_of_pq(double signal) {
  const double root = std::pow(signal, 1 / 78.84375);
  return 1e4 *
         std::pow(std::max(root - 0.8359375, 0.0) / (18.8515625 - (18.6875 * root)), 1 / 0.1593017578125);
}

double shown_light_of(double nits) {
  const double light = nits / 203;                   // the white of paper in ITU-R BT.2408
  return light <= 0.5 ? light : 1 - (0.25 / light);  // highlights roll off smoothly
}

Conversion conversion_to_srgb(const Colours& colours) {
  if (!colours.profile.empty() || has_other_codes(colours))
    if (Conversion convert = kept_conversion(colours)) return convert;
  if (colours.model != Model::Cmyk) return [](std::span<Pixel>) {};
  return [](std::span<Pixel> pixels) { std::ranges::transform(pixels, pixels.begin(), subtract_inks); };
}

}  // namespace brume::image
