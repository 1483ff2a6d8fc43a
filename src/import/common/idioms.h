#pragma once

#include "import/common/site.h"

/// What several formats mean by an op whose sizes must be known on import.
namespace cinter::importing {

/// The first way, or if the model does not allow it, the second. If that fails too, the error is
/// that of the first.
auto either(const auto& first, const auto& second) {
  const auto is_refusal = [](const Error& error) {
    return error.kind() == Error::Kind::kBadInput && !dynamic_cast<const NeedsRun*>(&error);
  };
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

/// As `reshape_inferring`, where a 0 copies the size of `x`. Only a constant 0 does, which keeps
/// sizes simple. A run in which a computed size is 0, and would have copied another, is refused.
Value reshape_copying_zeros(Value x, Shape shape);

/// Drops every axis of size 1.
Value squeeze_all(Site& site, Value x);

/// From `start` up to `limit` by `step`, which have one element each, and one dtype.
Value range(Site& site, Value start, Value limit, Value step);

}  // namespace cinter::importing
