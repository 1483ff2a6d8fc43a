#include "passes/weights.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/error.h"
#include "base/tensor.h"
#include "fusion/quantization.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"
#include "passes/cleanup.h"

namespace cinter::passes {
namespace {

using namespace ops;

/// The finite constant that `value` broadcasts along every axis but the last, or an absent value.
Value channel_scale(Value value) {
  if (!value.from<op::Broadcast>()) return {};
  const Value scale = value.operand(0);
  const auto* constant = scale.from<op::Constant>();
  if (!constant || (scale.rank() > 0 && scale.shape().back() != scale.type().size())) return {};
  for (int64_t i = 0; i < constant->value.size(); ++i) {
    if (!std::isfinite(element(constant->value, i).to_double())) return {};
  }
  return ops::reshape(scale, {scale.type().size()});
}

Phases split_off(const Program& program, const std::vector<bool>& fixed) {
  // What only undoes a layout that was chosen on purpose.
  std::vector<bool> unpacks(program.values.size());
  for (const Node& node : program.nodes) {
    if (!is_view(node) && kind_of(node.op) != OpKind::kElementwise) continue;
    unpacks[node.results[0]] = std::ranges::any_of(node.operands, [&](ValueId x) {
      return unpacks[x] || (fixed[x] && program.producer(x)->as<op::Materialize>());
    });
  }
  const auto is_prepared = [&](const Node& node) {
    if (node.results.empty() || !fixed[node.results[0]] || unpacks[node.results[0]]) return false;
    // Reading through a transpose is not free.
    if (is_view(node)) return node.as<op::Transpose>() != nullptr;
    return kind_of(node.op) != OpKind::kSource;
  };
  std::vector<bool> needed(program.values.size());
  const auto is_needed = [&](const Node& node) {
    return has_effect(node) ||
           std::ranges::any_of(node.results, [&](ValueId x) { return needed[x]; });
  };
  for (const Program::Named& output : program.outputs) needed[output.value] = true;
  for (const Node& node : program.nodes | std::views::reverse) {
    if (!is_needed(node) || is_prepared(node)) continue;
    for (const ValueId operand : node.operands) needed[operand] = true;
  }

  Rewriter main(program);
  Builder prepare;
  const std::vector<Value> prepared = splice_fixed(program, fixed, prepare);
  for (const Node& node : program.nodes) {
    if (!is_needed(node)) continue;
    if (!is_prepared(node)) {
      main.keep(node);
      continue;
    }
    for (const ValueId result : node.results) {
      const std::string name = fmt::format("prepared {}", main.builder().program().inputs.size());
      main[result] = main.builder().input(name, program.type(result));
      prepare.output(name, prepared[result]);
    }
  }
  return {remove_dead_code(std::move(prepare).build()), main.finish()};
}

/// The fixed values that can be computed whether or not a run gets to them.
std::vector<bool> find_safe_values(const Program& program) {
  std::vector<bool> safe = find_fixed_values(program);
  for (const Node& node : program.nodes) {
    const bool may_fail =
        node.as<op::Gather>() || node.as<op::Scatter>() || node.as<op::CustomCall>();
    if (!may_fail && std::ranges::all_of(node.operands, [&](ValueId x) { return safe[x]; }))
      continue;
    for (const ValueId result : node.results) safe[result] = false;
  }
  return safe;
}

}  // namespace

Program fold_scale_into_convolution(const Program& program) {
  const std::vector<bool> fixed = find_fixed_values(program);
  const std::vector<int> uses = program.use_counts();
  const auto only_producer = [&](ValueId value) {
    return uses[value] == 1 ? program.producer(value) : nullptr;
  };
  // A per-channel constant has a symbolic shape where the batch does.
  const auto is_constant = [&](ValueId value) { return fixed[behind_views(program, value)]; };

  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!applies(&node, ScalarOp::kMul)) return {};
    const int side = is_constant(node.operands[0]) ? 0 : 1;
    const Node* conv = only_producer(node.operands[1 - side]);
    Value bias;
    if (applies(conv, ScalarOp::kAdd) && is_constant(conv->operands[1])) {
      bias = rewriter[conv->operands[1]];
      conv = only_producer(conv->operands[0]);
    }
    if (!conv || !conv->as<op::Convolution>() || !fixed[conv->operands[1]] ||
        fusion::is_dequantized_on_load(program, conv->operands[1]))
      return {};
    const Value weights = rewriter[conv->operands[1]];
    const Value scale = channel_scale(rewriter[node.operands[side]]);
    if (!scale || !is_float(scale.dtype()) || scale.dtype() != weights.dtype()) return {};

    rewriter.builder().set_source(conv->source);
    const Value scaled =
        rewriter.builder().emit(conv->op, {rewriter[conv->operands[0]], weights * scale});
    return bias ? scaled + bias * scale : scaled;
  });
}

Program hoist_weights(const Program& program) {
  Rewriter rewriter(program);
  for (Node node : program.nodes) {
    if (!node.as<op::If>() && !node.as<op::While>()) {
      rewriter.keep(node);
      continue;
    }
    Builder& builder = rewriter.builder();
    std::vector<Value> operands = rewriter.operands_of(node);
    for (Region* region : regions_of(node.op)) {
      auto [prepare, body] = split_off(**region, find_safe_values(**region));
      const std::vector<Value> values = splice(prepare, {}, builder);
      std::vector<Type> types;
      for (const Program::Named& output : prepare.outputs)
        types.push_back(operands.emplace_back(values[output.value]).type());
      for (Region* other : regions_of(node.op)) {
        Program takes_them = other == region ? body : **other;
        if (other != region) add_unused_inputs(takes_them, types);
        *other = std::make_shared<const Program>(std::move(takes_them));
      }
    }
    builder.set_source(node.source);
    const std::vector<Value> results = builder.emit_all(node.op, operands);
    for (std::size_t i = 0; i < results.size(); ++i) rewriter[node.results[i]] = results[i];
  }
  return rewriter.finish();
}

Phases split_off_weights(const Program& program) {
  return split_off(program, find_fixed_values(program));
}

}  // namespace cinter::passes
