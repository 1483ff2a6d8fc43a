#include "cli/input_uses.h"

#include <algorithm>
#include <span>

#include "base/tensor.h"
#include "cli/input_sizes.h"
#include "graph/program.h"

namespace cinter::cli {
namespace {

/// Whether each element of the result is an element of an operand, in some dtype.
bool only_copies(const Node& node) {
  const OpKind kind = kind_of(node.op);
  return kind == OpKind::kBroadcast || kind == OpKind::kInjective || node.as<op::Cast>() ||
         node.as<op::Materialize>() || applies(&node, ScalarOp::kSelect) ||
         applies(&node, ScalarOp::kMin) || applies(&node, ScalarOp::kMax);
}

class Uses {
 public:
  Uses(const Program& program, const Bindings& sizes)
      : program_(program), sizes_(sizes), uses_(program.values.size()) {
    std::for_each(program.nodes.rbegin(), program.nodes.rend(),
                  [&](const Node& node) { visit(node); });
  }

  [[nodiscard]] const InputUse& of(ValueId value) const { return uses_[value]; }

 private:
  void visit(const Node& node) {
    std::span<const ValueId> data = node.operands;
    if (const auto* gather = node.as<op::Gather>()) data = limit_indices(data, 1, gather->axis);
    if (const auto* scatter = node.as<op::Scatter>()) data = limit_indices(data, 2, scatter->axis);
    visit_regions(node);

    for (const ValueId result : node.results) {
      InputUse use = uses_[result];
      if (program_.type(result).dtype == DType::kBool) {
        // Indices computed from bools don't depend on how large the operands are.
        use = {std::nullopt, node.as<op::Cast>() != nullptr};
      } else if (!only_copies(node)) {
        // Of indices that arithmetic changes, 0 is the likeliest to stay in range.
        use = {use.index_limit ? std::optional<int64_t>(1) : std::nullopt, false};
      }
      for (const ValueId operand : data) add(operand, use);
    }
    // As in (1 - mask) * -10000.
    if (applies(&node, ScalarOp::kSub) && is_one(data[0])) uses_[data[1]].is_mask = true;
  }

  /// Gives the operands that come before the indices.
  std::span<const ValueId> limit_indices(std::span<const ValueId> operands, int first, int axis) {
    for (const ValueId index : operands.subspan(first)) {
      const Dim& extent = program_.type(operands[0]).shape[axis++];
      const int64_t limit = is_decided(extent, sizes_) ? evaluate(extent, sizes_) : 1;
      add(index, {std::max<int64_t>(limit, 1), false});
    }
    return operands.first(first);
  }

  /// A region's inputs are the last operands of its op.
  void visit_regions(const Node& node) {
    Op op = node.op;
    for (const Region* region : regions_of(op)) {
      const Program& body = **region;
      const Uses inner(body, sizes_);
      const auto arguments = std::span(node.operands).last(body.inputs.size());
      for (std::size_t i = 0; i < arguments.size(); ++i) {
        add(arguments[i], inner.of(body.inputs[i].value));
      }
    }
  }

  [[nodiscard]] bool is_one(ValueId value) const {
    const Node* node = program_.producer(value);
    if (node == nullptr) return false;
    if (const auto* constant = node->as<op::Constant>()) {
      return constant->value.size() == 1 && element(constant->value, 0).to_double() == 1;
    }
    return node->operands.size() == 1 && only_copies(*node) && is_one(node->operands[0]);
  }

  void add(ValueId value, const InputUse& more) {
    InputUse& use = uses_[value];
    use.is_mask |= more.is_mask;
    if (more.index_limit && (!use.index_limit || more.index_limit < use.index_limit)) {
      use.index_limit = more.index_limit;
    }
  }

  const Program& program_;
  const Bindings& sizes_;
  std::vector<InputUse> uses_;
};

}  // namespace

std::vector<InputUse> uses_of_inputs(const Program& program, const Bindings& sizes) {
  const Uses all(program, sizes);
  std::vector<InputUse> uses;
  for (const auto& [name, value] : program.inputs) {
    InputUse& use = uses.emplace_back(all.of(value));
    // A mask that is only multiplied in looks like any other factor, so its name has to tell.
    use.is_mask |=
        program.type(value).dtype == DType::kBool || name.find("mask") != std::string::npos;
  }
  return uses;
}

}  // namespace cinter::cli
