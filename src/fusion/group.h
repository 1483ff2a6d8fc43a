#pragma once

#include <functional>
#include <string>

#include "graph/program.h"

namespace cinter::fusion {

/// Whether a node of a fused program has an id. Those of `main` are numbered in order, with nested
/// regions in place, and then those of `prepare`.
[[nodiscard]] inline bool is_group(const Node& node) {
  return node.as<op::Fusion>() || node.as<op::CustomCall>() || node.as<op::Sort>();
}

/// The name of the kernel of a fusion's body, which is known by its address.
using KernelNames = std::function<std::string(const Program& group)>;

}  // namespace cinter::fusion
