#include "passes/layout.h"

#include <algorithm>
#include <set>

#include "base/overloaded.h"
#include "base/tensor.h"
#include "fusion/contraction.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"
#include "passes/contraction.h"

namespace cinter::passes {
namespace {

using Axes = std::vector<int>;

/// A list with an entry for each axis of a transpose's result, in the order of its operand's axes.
template <class List>
List before(const Axes& permutation, const List& list) {
  List result = list;
  for (std::size_t axis = 0; axis < list.size(); ++axis) result[permutation[axis]] = list[axis];
  return result;
}

/// A quantisation with its blocks on the axis that theirs was before the transpose.
template <class O>
O along(const Axes& permutation, O o) {
  if (o.axis >= 0 && o.axis < std::ssize(permutation)) o.axis = permutation[o.axis];
  return o;
}

/// The op that does to a transpose's operand what `op` does to its result, if there is one.
std::optional<Op> op_before(const Axes& p, const Op& op) {
  using Result = std::optional<Op>;
  return match(
      op, [&](const op::Elementwise&) -> Result { return op; },
      [&](const op::Cast&) -> Result { return op; },
      [&](const op::Bitcast&) -> Result { return op; },
      [&](op::Quantize o) -> Result { return along(p, o); },
      [&](op::Dequantize o) -> Result { return along(p, o); },
      [&](const op::Concat& o) -> Result { return op::Concat{p[o.axis]}; },
      [&](const op::Gather& o) -> Result { return op::Gather{p[o.axis]}; },
      [&](const op::ReduceWindow& o) -> Result {
        return op::ReduceWindow{o.combiner, before(p, o.windows)};
      },
      [&](const op::Slice& o) -> Result {
        return op::Slice{before(p, o.starts), before(p, o.steps), before(p, o.shape)};
      },
      [&](const op::Pad& o) -> Result {
        return op::Pad{before(p, o.low), before(p, o.high), before(p, o.interior)};
      },
      [&](op::Reduce o) -> Result {
        for (int& axis : o.axes) axis = p[axis];
        std::ranges::sort(o.axes);
        return o;
      },
      [](const auto&) -> Result { return std::nullopt; });
}

/// What is left of a permutation once `dropped` are reduced.
Axes without(const Axes& permutation, const Axes& dropped) {
  Axes kept;
  for (const int axis : permutation) {
    const auto later = std::ranges::lower_bound(dropped, axis);
    if (later == dropped.end() || *later != axis)
      kept.push_back(axis - static_cast<int>(later - dropped.begin()));
  }
  return kept;
}

}  // namespace

Program keep_channels_last(const Program& program) {
  std::set<ValueId> channels_last;
  const auto is_transposed_back = [&](Value x) {
    return x.from<op::Transpose>() && channels_last.contains(x.operand(0).id());
  };
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    std::vector<Value> operands = rewriter.operands_of(node);
    Builder& builder = rewriter.builder();
    if (node.as<op::Convolution>() || node.as<op::MaskedConvolution>()) {
      const Value result = builder.emit(node.op, operands);
      channels_last.insert(result.id());
      return result;
    }
    const auto transposed = std::ranges::find_if(operands, is_transposed_back);
    if (transposed == operands.end()) {
      // A bias or a cast may come between a convolution and its transpose.
      const auto is_marked = [&](Value x) { return channels_last.contains(x.id()); };
      if (kind_of(node.op) != OpKind::kElementwise || std::ranges::none_of(operands, is_marked))
        return {};
      const Value result = builder.emit(node.op, operands);
      channels_last.insert(result.id());
      return result;
    }
    Axes permutation = transposed->from<op::Transpose>()->permutation;
    const std::optional<Op> op = op_before(permutation, node.op);
    // Only a list of indices into one axis leaves the rank as it is.
    const bool gathers = node.as<op::Gather>() != nullptr;
    if (!op || (gathers && (operands.size() != 2 || operands[1].rank() != 1 ||
                            transposed != operands.begin())))
      return {};

    Axes inverse(permutation.size());
    for (int axis = 0; axis < std::ssize(inverse); ++axis) inverse[permutation[axis]] = axis;
    for (Value& operand : std::span(operands).first(gathers ? 1 : operands.size())) {
      if (operand.rank() > 0) operand = ops::transpose(operand, inverse);
    }
    const Value result = builder.emit(*op, operands);
    channels_last.insert(result.id());
    if (const auto* reduce = std::get_if<op::Reduce>(&*op))
      permutation = without(permutation, reduce->axes);
    return ops::transpose(result, permutation);
  });
}

Program repeat_by_views(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!node.as<op::Gather>() || node.operands.size() != 2) return {};
    const int axis = node.as<op::Gather>()->axis;
    const Value x = rewriter[node.operands[0]];
    const auto* indices = rewriter[node.operands[1]].from<op::Constant>();
    const Dim length = x.shape()[axis];
    if (!indices || indices->value.rank() != 1 || !length.is_constant() || length == 0) return {};
    const int64_t count = indices->value.size();
    const int64_t times = count / length.value();
    if (times < 2 || count != times * length.value()) return {};
    for (int64_t i = 0; i < count; ++i) {
      if (element(indices->value, i).to_int() != i / times) return {};
    }
    return ops::repeat(x, axis, times, count);
  });
}

Program pad_before_convolutions(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!node.as<op::Convolution>()) return {};
    op::Convolution plain = *node.as<op::Convolution>();
    // Along rows, each tap of a wide window would have a test and a mask of its own. On 64
    // channels of 56x56, padding first saves 10% at 5 taps and 20% at 7, and costs 7% at 3.
    constexpr int64_t kNarrow = 3;
    const Node* permuted = fusion::transpose_to_ignore(program, node);
    if (!fusion::is_gemm(program, node) && !(permuted && plain.windows.back().size > kNarrow))
      return {};
    const std::optional<op::Pad> pad = take_padding(plain);
    if (!pad) return {};
    const Value x = rewriter[node.operands[0]];
    const Value zero = ops::scalar_like(x, 0);
    Value padded;
    if (permuted) {
      const Axes& order = permuted->as<op::Transpose>()->permutation;
      padded = ops::transpose(rewriter.builder().emit(op_before(order, *pad).value(),
                                                      {rewriter[permuted->operands[0]], zero}),
                              order);
    } else {
      padded = rewriter.builder().emit(*pad, {x, zero});
    }
    return rewriter.builder().emit(plain, {padded, rewriter[node.operands[1]]});
  });
}

}  // namespace cinter::passes
