#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/indices.h"
#include "cinter/te.h"
#include "loop/expr.h"

namespace cinter::te {

/// A call of a lowered function.
struct Invocation {
  std::shared_ptr<const loop::Function> callee;
  std::vector<Tensor> inputs;
  Substitution sizes;  ///< For each of the callee's.
};

/// As `compute`, for a formula that is known to be sound. `axes` are indices, whose extents are the
/// shape.
[[nodiscard]] Tensor formula(std::string name, std::vector<Symbol> axes, Expr body,
                             std::optional<Reduction> reduction = std::nullopt);

}  // namespace cinter::te
