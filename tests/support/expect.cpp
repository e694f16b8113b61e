#include "support/expect.h"

#include <cmath>
#include <limits>

#include "base/error.h"

namespace brume::testing {

double relative_error(const Array& actual, const Array& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.shape() != expected.shape()) return kInfinity;
  const auto ours = actual.to_vector<double>();
  const auto theirs = expected.to_vector<double>();
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    error += (ours[i] - theirs[i]) * (ours[i] - theirs[i]);
    norm += theirs[i] * theirs[i];
  }
  if (std::isnan(error)) return kInfinity;
  return error == 0 ? 0 : std::sqrt(error / norm);
}

::testing::AssertionResult refuses(const std::function<void()>& action,
                                   std::initializer_list<std::string_view> phrases) {
  try {
    action();
  } catch (const InputError& error) {
    for (const std::string_view phrase : phrases) {
      if (!std::string_view(error.what()).contains(phrase)) {
        return ::testing::AssertionFailure() << '"' << phrase << "\" is not in: " << error.what();
      }
    }
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "it was accepted";
}

}  // namespace brume::testing
