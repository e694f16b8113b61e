#pragma once

namespace brume::log {

// From now on only warnings and errors go to standard error, so that many hosts do not all say the same.
void be_quiet();

}  // namespace brume::log
