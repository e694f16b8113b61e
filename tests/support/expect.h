#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string_view>

#include "base/array.h"

namespace brume::testing {

// |actual - expected| / |expected| in the L2 norm; infinite if the shapes differ or a value is NaN.
[[nodiscard]] double relative_error(const Array& actual, const Array& expected);

// Whether `action` throws an InputError whose message holds every one of `phrases`.
[[nodiscard]] ::testing::AssertionResult refuses(const std::function<void()>& action,
                                                 std::initializer_list<std::string_view> phrases);

}  // namespace brume::testing
