// The calls of NVIDIA's driver that list cards. STAND_IN_CARDS has a letter for each that is visible.
#include <algorithm>

#include "stand_in.h"

// NOLINTBEGIN(readability-identifier-naming): the driver's names
extern "C" int cuInit(unsigned /*flags*/) { return 0; }

extern "C" int cuDeviceGet(int* card, int number) {
  constexpr int kInvalidDevice = 101;
  *card = number;
  return number < std::ssize(stand_in::variable("STAND_IN_CARDS")) ? 0 : kInvalidDevice;
}

extern "C" int cuDeviceGetUuid_v2(char* uuid, int card) {
  std::fill_n(uuid, 16, stand_in::variable("STAND_IN_CARDS")[card]);
  return 0;
}
// NOLINTEND(readability-identifier-naming)
