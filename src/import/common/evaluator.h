#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "cinter/builder.h"
#include "graph/program.h"
#include "import/common/element.h"

namespace cinter::importing {

/// Whether the evaluator looks at a tensor of this type at all.
[[nodiscard]] bool is_small(const Type& type);

[[nodiscard]] std::vector<Value> operands_of(Value value);

/// Partial evaluation of shape computations. It works out the elements of small tensors from
/// constants and symbolic sizes, which is how a shape that the model computes becomes a shape in
/// the program. For x of shape [n, 8], Shape(x)[0] * 2 evaluates to the `Dim` 2*n. Each program has
/// its own.
///
/// It reads the primitives, so an ONNX op is written once and serves both data and shapes.
class Evaluator {
 public:
  /// In row-major order.
  using Elements = std::vector<Element>;

  /// Null where they can't be known before a run. Each value is looked at once.
  [[nodiscard]] const Elements* known(Value value);
  /// The same, after more has become known of its operands.
  [[nodiscard]] const Elements* reconsider(Value value);
  const Elements& assume(Value value, Elements elements);

  /// `value`, or if it is a known list of sizes, those sizes without the ops that computed them.
  [[nodiscard]] Value fold(Value value);

 private:
  [[nodiscard]] std::optional<Elements> evaluate_producer(Value value) const;

  std::unordered_map<ValueId, std::optional<Elements>> memo_;
};

}  // namespace cinter::importing
