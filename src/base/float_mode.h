#pragma once

#include <cfenv>

namespace cinter {

/// While it lives, this thread computes as IEEE 754 does by default: it rounds to nearest, keeps
/// subnormals, and traps on nothing. Whatever the caller had chosen then comes back.
class StandardFloatMode {
 public:
  StandardFloatMode() {
    fegetmode(&callers_);
    fesetmode(FE_DFL_MODE);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() { fesetmode(&callers_); }

 private:
  femode_t callers_{};
};

}  // namespace cinter
