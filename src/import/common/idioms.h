#pragma once

#include "import/common/site.h"

/// Helpers that the ONNX and Paddle importers share, for ops whose sizes must be known on import.
namespace cinter::importing {

/// Whether `error` says that the model can't be converted this way, whatever the inputs are.
inline bool is_refusal(const Error& error) {
  return error.kind() == Error::Kind::kBadInput && !dynamic_cast<const NeedsRun*>(&error);
}

/// Returns `first()`, or if that is refused, `second()`. If both are, the error is that of the
/// first.
auto either(const auto& first, const auto& second) {
  try {
    return first();
  } catch (const Error& reason) {
    if (!is_refusal(reason)) throw;
    try {
      return second();
    } catch (const Error& error) {
      if (!is_refusal(error)) throw;
    }
    throw;
  }
}

/// What a size of 0 means to a reshape.
enum class Zero : std::uint8_t { kEmpty, kCopied };

/// A reshape where one size may be -1, and where a 0 may copy the size that `x` has on that axis.
/// That holds for the sizes that a run computes too.
Value reshape_with_wildcards(Site& site, Value x, Shape shape, Zero zero);

/// Drops every axis of size 1.
Value squeeze_all(Site& site, Value x);

/// From `start` up to `limit` by `step`, which have one element each, and one dtype.
Value range(Site& site, Value start, Value limit, Value step);

}  // namespace cinter::importing
