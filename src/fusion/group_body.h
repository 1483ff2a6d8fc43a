#pragma once

#include <set>
#include <string>
#include <vector>

#include "graph/rewriter.h"

namespace cinter::fusion {

/// A fusion group as a standalone program, with the outer values that correspond to its inputs and
/// outputs.
struct GroupBody {
  Program program;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

/// Extracts the ops at the positions `nodes`. They are ordered by the group's own structure, not by
/// position, so that a model's repeated layers give equal bodies even if they share a constant that
/// is defined before the first layer.
[[nodiscard]] GroupBody extract_body(const Program& program, const std::set<int>& nodes,
                                     std::vector<ValueId> outputs);

/// Emits `body` as an `op::Fusion`. The rewriter must already map each of the body's inputs.
void emit_fusion(GroupBody body, const std::string& source, Rewriter& rewriter);

}  // namespace cinter::fusion
