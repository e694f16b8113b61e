#include "base/version.h"

std::string brume::brume_version() { return BRUME_VERSION; }
