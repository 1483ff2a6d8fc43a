#include "fusion/block_matmul.h"

#include <algorithm>

namespace cinter::fusion {

std::optional<BlockMatmul> as_block_matmul(const Program& group, const Target& target) {
  const Node* total = group.outputs.size() == 1 ? group.producer(group.outputs[0].value) : nullptr;
  if (target.gpu || !total || total->op != Op(op::Reduce{ScalarOp::kAdd, {0}})) return std::nullopt;

  const Node* sums = nullptr;
  std::vector<bool> follows(group.values.size());
  for (const Node& node : group.nodes) {
    if (&node == total) continue;
    const OpKind kind = kind_of(node.op);
    const bool reads = std::ranges::any_of(node.operands, [&](ValueId x) { return follows[x]; });
    if (node.op == Op(op::Dot{1, DType::kI32}) && !sums) {
      sums = &node;
    } else if (kind == OpKind::kReduction || kind == OpKind::kContraction ||
               kind == OpKind::kOpaque ||
               (reads && !node.as<op::Elementwise>() && !node.as<op::Cast>())) {
      return std::nullopt;
    }
    follows[node.results[0]] = reads || &node == sums;
  }
  const ValueId terms = total->operands[0];
  if (!sums || !follows[terms] || group.type(terms).dtype != DType::kF32) return std::nullopt;

  const Type& left = group.type(sums->operands[0]);
  const Type& right = group.type(sums->operands[1]);
  if (left.dtype != DType::kI8 || left.rank() != 3 || right.dtype != DType::kU8 ||
      !is_static(right.shape) || right.size() == 0 || left.shape[1] == 0)
    return std::nullopt;
  const BlockMatmul matmul{sums,
                           terms,
                           right.shape[0].value(),
                           left.shape[1],
                           right.shape[1].value(),
                           right.shape[2].value()};
  const int64_t run = std::min(matmul.block_size, kBlockRun);
  const bool is_whole = run % kBlockKPack == 0 && matmul.block_size % run == 0 &&
                        matmul.columns % block_panel_width(target) == 0;
  return is_whole ? std::optional(matmul) : std::nullopt;
}

}  // namespace cinter::fusion
