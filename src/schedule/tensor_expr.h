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

/// The fields of a tuple, or a single element.
using Fields = std::vector<Expr>;

/// How a reduction of tuples combines them. Its body is a `loop::Tuple`, and its tensor is read
/// through a `loop::Field`.
struct TupleCombiner {
  Fields identity;
  std::function<Fields(const Fields&, const Fields&)> combine;
  int64_t cost = 0;  ///< As `loop::cost_of`.
};

[[nodiscard]] Fields fields_of(const Expr& body);
/// The inverse, for the body of `reduction`.
[[nodiscard]] Expr body_of(const Reduction& reduction, const Fields& fields);
[[nodiscard]] Fields identity_of(const Reduction& reduction, DType dtype);
/// Each field of one element.
[[nodiscard]] Fields load_fields(const Tensor& tensor, const std::vector<Dim>& at);
/// Roughly, the vector instructions of one evaluation of the formula, with its store or combiner.
[[nodiscard]] int64_t cost_of(const Tensor& tensor);

/// As `compute`, for a formula that is known to be sound. `axes` are indices, whose extents are the
/// shape.
[[nodiscard]] Tensor formula(std::string name, std::vector<Symbol> axes, Expr body,
                             std::optional<Reduction> reduction = std::nullopt);

}  // namespace cinter::te
