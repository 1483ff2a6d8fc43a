#include "passes/concats.h"

#include <algorithm>
#include <set>

#include "base/dim_bounds.h"
#include "base/dim_simplify.h"
#include "cost/fusion.h"
#include "fusion/border.h"
#include "fusion/group_body.h"
#include "fusion/materialization.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"

namespace cinter::passes {
namespace {

/// For each value, whether some kernel that runs anyway can write it.
std::vector<bool> find_epilogues(const Program& program) {
  std::vector<bool> epilogues(program.values.size());
  for (const Node& node : program.nodes) {
    const OpKind kind = kind_of(node.op);
    const bool is_kernel = kind == OpKind::kContraction || node.as<op::MaskedConvolution>() ||
                           node.as<op::ReduceWindow>() || node.as<op::Fusion>();
    const bool follows = continues_an_epilogue(node);
    for (const ValueId result : node.results) {
      epilogues[result] =
          is_kernel ||
          (follows && std::ranges::any_of(node.operands, [&](ValueId x) { return epilogues[x]; }));
    }
  }
  return epilogues;
}

double cycles_to_copy(const Type& type, const cost::Machine& machine) {
  const double bytes = value_if_sizes_are(type.bytes(), cost::kUsualSizes[1]);
  return machine.cycles_to_write(bytes, bytes) + machine.cycles_between_kernels(bytes, bytes);
}

/// Whether many parts have open lengths, as a detector's boxes do for each class. One formula would
/// search among them for each element, and take long to compile, where the copies share a kernel.
bool is_ragged(const Program& program, const Node& concat) {
  constexpr int kFewParts = 8;
  const auto is_open = [&](ValueId part) {
    return !program.type(part).shape[concat.as<op::Concat>()->axis].is_constant();
  };
  return std::ranges::count_if(concat.operands, is_open) > kFewParts;
}

/// The concats to do in place. One that would be inlined into another goes as that does.
std::set<const Node*> choose_concats(const Program& program, const Target& target) {
  const cost::Machine machine(target);
  const std::vector<bool> materialized =
      fusion::choose_materialized(program, fusion::Level::kProgram, !target.gpu);
  std::vector<bool> can_be_placed = find_epilogues(program);
  std::set<const Node*> chosen;
  for (const Node& node : program.nodes) {
    if (!node.as<op::Concat>()) continue;
    if (is_ragged(program, node)) chosen.insert(&node);
    if (!materialized[node.results[0]]) continue;
    std::vector<const Node*> concats = {&node};
    std::vector<ValueId> parts;
    for (std::size_t i = 0; i < concats.size(); ++i) {
      for (const ValueId part : concats[i]->operands) {
        if (!materialized[part] && program.producer(part)->as<op::Concat>()) {
          concats.push_back(program.producer(part));
        } else {
          parts.push_back(part);
        }
      }
    }
    // Small parts might have been fused with each other, which counts as one launch more.
    double gain = -cost::Machine::kCyclesToLaunch;
    for (const ValueId part : parts) {
      gain += can_be_placed[part] ? cycles_to_copy(program.type(part), machine)
                                  : -cost::Machine::kCyclesToLaunch;
    }
    if (gain <= 0) continue;
    chosen.insert(concats.begin(), concats.end());
    for (const ValueId part : parts) can_be_placed[part] = false;
    can_be_placed[node.results[0]] = true;
  }
  return chosen;
}

}  // namespace

Program pad_in_place(const Program& program, const Target& target) {
  const cost::Machine machine(target);
  const std::vector<bool> epilogues = find_epilogues(program);
  const auto can_be_placed = [&](const auto& self, ValueId x) -> bool {
    const Node* node = program.producer(x);
    if (!node || !node->as<op::Concat>()) return node && epilogues[x] && !node->as<op::Reshape>();
    return std::ranges::all_of(node->operands, [&](ValueId part) { return self(self, part); });
  };
  std::set<ValueId> convolved;
  for (const Node& node : program.nodes) {
    if (node.as<op::Convolution>()) convolved.insert(node.operands[0]);
  }
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!node.as<op::Pad>() || !convolved.contains(node.results[0]) ||
        !can_be_placed(can_be_placed, node.operands[0]) ||
        cycles_to_copy(program.type(node.operands[0]), machine) < cost::Machine::kCyclesToLaunch)
      return {};
    const int position = program.values[node.results[0]].node;
    const int fill = program.values[node.operands[1]].node;
    if (fill < 0) return {};
    fusion::GroupBody body = fusion::extract_body(program, {fill, position}, node.results);
    if (!fusion::as_border(body.program)) return {};
    fusion::emit_fusion(std::move(body), node.source, rewriter);
    return rewriter[node.results[0]];
  });
}

Program concat_in_place(const Program& program, const Target& target) {
  const std::set<const Node*> chosen = choose_concats(program, target);
  if (chosen.empty()) return program;
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!chosen.contains(&node)) return {};
    return rewriter.builder().emit(op::ConcatInPlace{*node.as<op::Concat>()},
                                   rewriter.operands_of(node));
  });
}

Program split_wide_concats(const Program& program) {
  constexpr std::ptrdiff_t kMaxParts = 32;
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!node.as<op::Concat>()) return {};
    Builder& builder = rewriter.builder();
    std::vector<Value> parts = rewriter.operands_of(node);
    while (std::ssize(parts) > kMaxParts) {
      std::vector<Value> joined;
      for (auto first = parts.begin(); first != parts.end();) {
        const auto last = first + std::min(parts.end() - first, kMaxParts);
        const Value part = builder.emit(op::Materialize{}, {builder.emit(node.op, {first, last})});
        Shape shape = part.shape();
        Dim& length = shape[node.as<op::Concat>()->axis];
        if (complexity(length) > kMaxParts / 2) length = ops::abbreviate(builder, length);
        joined.push_back(ops::retyped(part, shape));
        first = last;
      }
      parts = std::move(joined);
    }
    return builder.emit(node.op, parts);
  });
}

}  // namespace cinter::passes
