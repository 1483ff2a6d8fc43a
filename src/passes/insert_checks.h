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

/// A group, a custom call or a stretch of ops, and what its assertion is given.
///
/// After the condition come its operands, its results and `sums`, each value of `unfused`, and for
/// each of `sizes` an empty tensor whose first axis has that size.
struct Subject {
  int id = 0;
  std::string message;  ///< Of its assertion.
  std::string kernel;
  std::vector<std::string> nodes;
  std::vector<std::string> result_names;  ///< Those of `sums` too.
  std::size_t operands = 0;
  bool prepares = false;    ///< It runs once, on weights.
  bool in_library = false;  ///< A device's library does the work of `body`.
  Region body;              ///< Null for a custom call.
  Region unfused;           ///< The body with a group for each op. Null unless that is a kernel.
  /// The values of `body` that depend on the order of their terms, and then meet an op such as
  /// `round`. So that it takes the same steps, `unfused` goes on from the kernel's values of these,
  /// which are its last inputs, and gives its own as further outputs.
  std::vector<ValueId> sums;
  std::vector<Symbol> sizes;
};

/// Emits the assertion of `subject`. `evidence` is all that it is given, but for the sizes.
void emit_assertion(const Subject& subject, std::vector<Value> evidence);

/// The names of the outputs, by the values that hold their elements.
[[nodiscard]] std::map<ValueId, std::string> output_names(const Program& program);

/// y = fusion(x)  =>  y = fusion(x); z = its ops, one by one, on x; assert_true(all(isclose(y, z)))
///
/// The programs must be fused. The copies have no source, so no loop pass takes them for the group.
/// A run takes several times as long. Adds to `subjects` in the order of the plan.
[[nodiscard]] Phases insert_checks(const Phases& phases, const Target& target,
                                   const fusion::KernelNames& names,
                                   const std::function<Tolerance(DType)>& tolerance,
                                   std::vector<Subject>& subjects);

}  // namespace cinter::passes
