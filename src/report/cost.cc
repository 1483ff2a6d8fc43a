#include "report/cost.h"

#include <algorithm>
#include <ranges>

#include "base/overloaded.h"
#include "graph/library_call.h"
#include "graph/views.h"

namespace cinter::report {
namespace {

/// The sizes of a program's values in one run.
struct Sizes {
  const Program& program;
  const Bindings& bindings;

  [[nodiscard]] double of(const Dim& dim) const {
    return static_cast<double>(evaluate(dim, bindings));
  }
  [[nodiscard]] double elements(ValueId value) const {
    double count = 1;
    for (const Dim& axis : program.type(value).shape) count *= of(axis);
    return count;
  }
  [[nodiscard]] double width(ValueId value) const {
    return static_cast<double>(size_of(program.type(value).dtype));
  }
};

double flops_of(const Node& node, const Sizes& sizes) {
  if (node.operands.empty() || node.results.empty()) return 0;
  const Type& first = sizes.program.type(node.operands[0]);
  const double results = sizes.elements(node.results[0]);
  const auto of_floats = [&](double count) { return is_float(first.dtype) ? count : 0; };
  const auto of_matmul = [&] { return 2 * results * sizes.of(first.shape.back()); };
  return match(
      node.op, [&](const op::Dot&) { return of_matmul(); },
      [&](const op::Convolution& o) {
        double flops = of_matmul() / static_cast<double>(o.groups);
        for (const op::Window& window : o.windows) flops *= static_cast<double>(window.size);
        return flops;
      },
      [&](const op::ReduceWindow& o) {
        double flops = of_floats(results);
        for (const op::Window& window : o.windows) flops *= static_cast<double>(window.size);
        return flops;
      },
      [&](const op::Reduce&) { return of_floats(sizes.elements(node.operands[0])); },
      [&](const op::ReduceTuple& o) {
        return of_floats(sizes.elements(node.operands[0])) *
               static_cast<double>(o.combiner->nodes.size());
      },
      [&](const op::Scan&) { return of_floats(results); },
      [&](const op::Elementwise&) { return of_floats(results); }, [](const auto&) { return 0.0; });
}

}  // namespace

Cost cost_of(const Program& program, const Bindings& bindings) {
  const Sizes sizes{program, bindings};
  Cost cost;
  // For each value, how many of its elements are read.
  std::vector<double> read(program.values.size());
  for (const auto& [name, value] : program.outputs) {
    read[value] = sizes.elements(value);
    cost.bytes += read[value] * sizes.width(value);
  }
  for (const Node& node : program.nodes | std::views::reverse) {
    cost.flops += flops_of(node, sizes);
    const bool selects = is_view(node) || node.as<op::Gather>();
    for (const ValueId operand : node.operands) {
      const double all = sizes.elements(operand);
      read[operand] = selects ? std::min(all, read[operand] + read[node.results[0]]) : all;
    }
  }
  for (const auto& [name, value] : program.inputs) cost.bytes += read[value] * sizes.width(value);
  return cost;
}

Cost cost_of(const GroupInfo& group, const Bindings& sizes) {
  const Node& node = *group.node;
  if (const auto* fusion = node.as<op::Fusion>()) return cost_of(*fusion->body, sizes);
  if (const Region body = library_body(*group.program, node)) return cost_of(*body, sizes);
  const Sizes outer{*group.program, sizes};
  Cost cost{flops_of(node, outer), 0};
  for (const auto* values : {&node.operands, &node.results}) {
    for (const ValueId value : *values) cost.bytes += outer.elements(value) * outer.width(value);
  }
  return cost;
}

}  // namespace cinter::report
