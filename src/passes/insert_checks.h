#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/target.h"
#include "cinter/builder.h"
#include "fusion/group.h"
#include "graph/program.h"
#include "passes/weights.h"

namespace cinter::passes {

/// The arguments of `isclose`.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
  bool equal_nan = false;
};

/// What one check covers (a fusion group, a custom call or a subgraph), and the layout of the
/// operands of its assertion.
///
/// The assertion's operands are, in order: the condition, the subject's operands, its results, its
/// `sums`, every value of `unfused`, and for each of `sizes` an empty tensor whose first axis has
/// that size.
struct Subject {
  int id = 0;
  std::string message;  ///< The message of its assertion, which identifies it.
  std::string kernel;
  std::vector<std::string> nodes;
  std::vector<std::string> result_names;  ///< The names of the results, then of `sums`.
  std::size_t operands = 0;
  bool prepares = false;    ///< It runs once, on weights, in the prepare phase.
  bool in_library = false;  ///< A device library, such as cuBLAS, computes `body`.
  Region body;              ///< Null for a custom call.
  Region unfused;           ///< `body` with one group per op. Null unless the subject is a fusion.
  /// The values of `body` that depend on summation order and later feed a discontinuous op, such as
  /// `round`. So that both sides round the same way, `unfused` continues from the fused kernel's
  /// values of these, which are its last inputs. It returns its own values of them as extra
  /// outputs.
  std::vector<ValueId> sums;
  std::vector<Symbol> sizes;
};

/// Emits the assertion of `subject`. `evidence` holds all its operands except the sizes.
void emit_assertion(const Subject& subject, std::vector<Value> evidence);

/// Maps each value that holds an output's elements, looking through reshapes, to the output's name.
[[nodiscard]] std::map<ValueId, std::string> output_names(const Program& program);

/// y = fusion(x)  =>  y = fusion(x); z = its ops, one by one, on x; assert_true(all(isclose(y, z)))
///
/// The programs must be fused. The unfused copies have no source name, so no loop pass mistakes
/// them for the group. A run takes several times as long. Appends to `subjects` in plan order.
[[nodiscard]] Phases insert_checks(const Phases& phases, const Target& target,
                                   const fusion::KernelNames& names,
                                   const std::function<Tolerance(DType)>& tolerance,
                                   std::vector<Subject>& subjects);

}  // namespace cinter::passes
