#pragma once

#include <algorithm>
#include <optional>

#include "base/tensor.h"
#include "graph/program.h"

namespace cinter::fusion {

/// A constant around a tensor, with no cells between its elements.
struct Border {
  const op::Pad* pad;
  Scalar fill;
};

/// What `group` adds to its one input, if it does nothing else.
[[nodiscard]] inline std::optional<Border> as_border(const Program& group) {
  if (group.nodes.size() != 2 || group.inputs.size() != 1 || group.outputs.size() != 1) return {};
  const auto* fill = group.nodes[0].as<op::Constant>();
  const Node& node = group.nodes[1];
  const auto* pad = node.as<op::Pad>();
  if (!fill || !pad || node.operands[0] != group.inputs[0].value ||
      node.operands[1] != group.nodes[0].results[0] || group.outputs[0].value != node.results[0] ||
      std::ranges::count(pad->interior, 0) != std::ssize(pad->interior))
    return {};
  return Border{pad, element(fill->value, 0)};
}

}  // namespace cinter::fusion
