#include "passes/shadow.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "fusion/group_body.h"
#include "graph/text.h"
#include "graph/views.h"
#include "ops/ops.h"
#include "passes/fuse.h"
#include "passes/requantize.h"
#include "passes/sensitivity.h"

namespace cinter::passes {
namespace {

/// Whether `node` belongs to no subgraph. A sort does belong to one, since a pass rewrites it
/// together with its readers.
bool stands_alone(const Node& node) {
  return kind_of(node.op) == OpKind::kOpaque && !node.as<op::Sort>();
}

/// A summary of the ops between a value and the cuts upstream of it.
struct Upstream {
  bool is_inexact = false;  ///< A rewrite or constant folding may round it differently.
  bool has_matmul = false;
  int depth = 0;
};

/// Whether `node` only moves a matmul's result, or applies a bias, a scale or a ReLU to it. Any
/// other op may magnify its error, as a logarithm does near zero.
bool is_simple_epilogue(const Program& program, const Node& node, const std::vector<bool>& fixed) {
  const auto* elementwise = node.as<op::Elementwise>();
  const auto varies = [&](ValueId x) { return !fixed[behind_views(program, x)]; };
  return is_view(node) || node.as<op::Cast>() ||
         (applies(&node, ScalarOp::kDiv) && !varies(node.operands[1])) ||
         (elementwise && info(elementwise->op).cost == 1 &&
          std::ranges::count_if(node.operands, varies) == 1);
}

/// For each value, whether a subgraph ends there. Weights stay constant, so that they are packed.
std::vector<bool> choose_cuts(const Program& program) {
  constexpr int kDeepest = 48;
  const std::vector<bool> fixed = find_fixed_values(program);
  const std::vector<int> uses = program.use_counts();
  std::vector<bool> cuts(program.values.size());
  std::vector<Upstream> upstreams(program.values.size());
  const auto cut = [&](ValueId value) {
    const Node* node = program.producer(value);
    cuts[value] = node && !stands_alone(*node) && !node->operands.empty();
    upstreams[value] = {};
  };
  for (const Program::Named& output : program.outputs) cut(output.value);
  for (const Node& node : program.nodes) {
    const bool is_contraction = kind_of(node.op) == OpKind::kContraction;
    const auto* elementwise = node.as<op::Elementwise>();
    const bool is_approximate = elementwise && (!info(elementwise->op).libm.empty() ||
                                                elementwise->op == ScalarOp::kSigmoid);
    Upstream own{is_approximate || depends_on_order(program, node), is_contraction, 0};
    for (const ValueId x : node.operands) {
      const Upstream& upstream = upstreams[x];
      const bool is_long =
          upstream.depth >= kDeepest ||
          (upstream.has_matmul && (uses[x] > 1 || !is_simple_epilogue(program, node, fixed)));
      if (stands_alone(node) || (upstream.is_inexact && is_discontinuous(program, node)) ||
          (is_long && !fixed[x]))
        cut(x);
      own = {own.is_inexact || upstream.is_inexact,
             own.has_matmul || (upstream.has_matmul && !fixed[x]),
             std::max(own.depth, upstream.depth + 1)};
    }
    for (const ValueId result : node.results)
      upstreams[result] = stands_alone(node) || cuts[result] ? Upstream() : own;
  }
  return cuts;
}

fusion::GroupBody subgraph_ending_at(const Program& program, ValueId end,
                                     const std::vector<bool>& cuts) {
  std::set<int> nodes;
  for (std::vector<ValueId> pending = {end}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    const Node* node = program.producer(value);
    if (!node || stands_alone(*node) || (cuts[value] && value != end)) continue;
    if (nodes.insert(program.values[value].node).second)
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
  }
  return fusion::extract_body(program, nodes, {end});
}

Value compute_unrewritten(const Program& subgraph, std::vector<Value> operands, Builder& builder,
                          const Target& target) {
  // Otherwise a sort, which can't be inside a fusion, would be merged with its copy.
  for (Value& operand : operands) operand = builder.emit(op::Materialize{}, {operand});
  const Program fused = fuse(subgraph, target);
  return splice(fused, operands, builder)[fused.outputs[0].value];
}

}  // namespace

Program shadow_rewrites(const Program& given, const Target& target,
                        std::vector<Subject>& subjects) {
  const Program program = divide_before_quantize(given);
  const std::vector<bool> cuts = choose_cuts(program);
  std::map<ValueId, std::string> names = output_names(program);
  for (const auto& [name, value] : program.outputs) names.emplace(value, name);
  Rewriter rewriter(program);
  Builder& builder = rewriter.builder();
  for (Node node : program.nodes) {
    if (const auto* assertion = node.as<op::AssertTrue>(); assertion && assertion->only_warning) {
      rewriter[node.results[0]] = rewriter[node.operands[0]];
      continue;
    }
    for (Region* region : regions_of(node.op)) {
      if (!node.as<op::Fusion>())
        *region = std::make_shared<const Program>(shadow_rewrites(**region, target, subjects));
    }
    rewriter.keep(node);
    for (const ValueId value : node.results) {
      if (!cuts[value]) continue;
      fusion::GroupBody subgraph = subgraph_ending_at(program, value, cuts);
      std::vector<Value> operands;
      for (const ValueId input : subgraph.inputs) operands.push_back(rewriter[input]);
      const Value trusted = compute_unrewritten(subgraph.program, operands, builder, target);

      Subject subject;
      subject.id = static_cast<int>(subjects.size());
      subject.message = fmt::format("the passes change subgraph {}", subject.id);
      subject.nodes = sources_of(subgraph.program);
      subject.result_names.assign(2, names[value].empty() ? node.source : names[value]);
      subject.operands = operands.size();
      subject.sizes = symbols_in(subgraph.program);
      subject.body = std::make_shared<const Program>(std::move(subgraph.program));

      operands.insert(operands.begin(), ops::scalar(builder, Scalar::from_int(DType::kBool, 1)));
      operands.insert(operands.end(), {std::exchange(rewriter[value], trusted), trusted});
      emit_assertion(subjects.emplace_back(std::move(subject)), std::move(operands));
    }
  }
  return rewriter.finish();
}

}  // namespace cinter::passes
