#pragma once

#include <optional>
#include <vector>

#include "base/scalar_op.h"
#include "base/type.h"
#include "cinter/loop.h"

namespace cinter::loop {

[[nodiscard]] Expr sum(const Symbol& index, const Expr& term);

/// `root` without the sides of its choices that are rarely taken, which no schedule should suit.
[[nodiscard]] Expr usual_path(const Expr& root);

/// Roughly, the vector instructions that `root` takes.
[[nodiscard]] int64_t cost_of(const Expr& root);

/// The lanes in a run, if `position` stays put for each run of a vector's `lanes` along `axis`, and
/// then moves on by 1. There are at least two runs, of at least two lanes.
[[nodiscard]] std::optional<int> repeats_in(const Dim& position, const Symbol& axis, int lanes);

/// Every load in `root`.
[[nodiscard]] std::vector<Load> loads_in(const Expr& root);

}  // namespace cinter::loop
