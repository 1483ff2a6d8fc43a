#pragma once

#include "base/clock.h"
#include "cinter/model.h"
#include "driver/source.h"

namespace cinter {

/// For callers inside the project that have read the model already, starting at `start`.
[[nodiscard]] Model load(const Source& source, const Options& options, Clock::time_point start);

/// From which another process can load the model, with the same options.
[[nodiscard]] Parcel pack(const Model& model);

}  // namespace cinter
