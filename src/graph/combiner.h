#pragma once

#include <span>
#include <vector>

#include "base/overloaded.h"
#include "base/tensor.h"
#include "graph/program.h"

namespace cinter {

/// Runs the combiner of an `op::ReduceTuple` on two tuples of any kind of `Element`: numbers in the
/// interpreter, and expressions in a kernel. `algebra` has `constant`, `cast` and `apply` for them.
template <class Element>
std::vector<Element> combine_tuples(const Program& combiner, std::span<const Element> a,
                                    std::span<const Element> b, const auto& algebra) {
  std::vector<Element> values(combiner.values.size(), a.front());
  for (std::size_t i = 0; i < a.size(); ++i) {
    values[combiner.inputs[i].value] = a[i];
    values[combiner.inputs[a.size() + i].value] = b[i];
  }
  std::vector<Element> operands;
  for (const Node& node : combiner.nodes) {
    operands.clear();
    for (const ValueId operand : node.operands) operands.push_back(values[operand]);
    Element& result = values[node.results[0]];
    match(
        node.op, [&](const op::Constant& o) { result = algebra.constant(element(o.value, 0)); },
        [&](const op::Cast& o) { result = algebra.cast(operands[0], o.dtype); },
        [&](const op::Elementwise& o) { result = algebra.apply(o.op, operands); },
        [](const auto& /*refused by inference*/) {});
  }
  std::vector<Element> fields;
  for (const Program::Named& output : combiner.outputs) fields.push_back(values[output.value]);
  return fields;
}

}  // namespace cinter
