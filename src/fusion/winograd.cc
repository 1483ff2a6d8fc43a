#include "fusion/winograd.h"

#include <algorithm>
#include <utility>

#include "base/type.h"
#include "graph/views.h"

namespace cinter::fusion {

std::optional<Winograd> as_winograd(const Program& group) {
  const Node* dot = nullptr;
  const Node* direct = nullptr;
  std::vector<bool> is_epilogue(group.values.size());
  for (const Node& node : group.nodes) {
    if (kind_of(node.op) == OpKind::kContraction && std::exchange(dot, &node)) return std::nullopt;
    const bool masked = node.as<op::MaskedConvolution>() != nullptr;
    if (masked && std::exchange(direct, &node)) return std::nullopt;
    const bool follows =
        masked || std::ranges::any_of(node.operands, [&](ValueId x) { return is_epilogue[x]; });
    for (const ValueId result : node.results) is_epilogue[result] = follows;
  }
  const auto* product = dot ? dot->as<op::Dot>() : nullptr;
  if (!product || !direct || product->batch_rank != 2 ||
      !applies(group.producer(behind_views(group, dot->operands[0])), ScalarOp::kFmaFtz))
    return std::nullopt;
  const Shape& products = group.type(dot->results[0]).shape;
  const auto& windows = direct->as<op::MaskedConvolution>()->windows;
  if (products.size() != 6 || windows.size() != 2 ||
      !is_static({products[0], products[1], products[5]}) ||
      !std::ranges::all_of(group.outputs, [&](const auto& y) { return is_epilogue[y.value]; }))
    return std::nullopt;
  const auto side = [&](int axis) {
    return std::max<int64_t>(products[axis].value() - windows[axis].size + 1, 1);
  };
  return Winograd{dot, direct, side(0), side(1)};
}

}  // namespace cinter::fusion
