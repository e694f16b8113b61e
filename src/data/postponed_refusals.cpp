#include "data/postponed_refusals.h"

#include <utility>

#include "base/error.h"
#include "base/problems.h"

namespace brume {
namespace {

thread_local Problems* keeper_of_refusals = nullptr;

}  // namespace

PostponedRefusals::PostponedRefusals(Problems& problems)
    : outer_(std::exchange(keeper_of_refusals, &problems)) {}

PostponedRefusals::~PostponedRefusals() { keeper_of_refusals = outer_; }

void PostponedRefusals::refuse(const std::string& message) {
  if (keeper_of_refusals == nullptr) throw InputError(message);
  keeper_of_refusals->refuse("data", message);
}

}  // namespace brume
