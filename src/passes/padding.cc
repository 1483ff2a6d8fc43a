#include "passes/padding.h"

#include <algorithm>

#include "base/rounding.h"
#include "fusion/contraction.h"
#include "fusion/quantization.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"
#include "passes/contraction.h"

namespace cinter::passes {

Program drop_taps_in_padding(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!node.as<op::Convolution>()) return {};
    op::Convolution o = *node.as<op::Convolution>();
    const Value x = rewriter[node.operands[0]];
    Value w = rewriter[node.operands[1]];
    if (w.dtype() != o.accumulator || !is_float(w.dtype()) ||
        fusion::is_dequantized_on_load(program, node.operands[1]))
      return {};
    Value poison;  // For each filter, 0 or NaN.
    const auto drop = [&](int axis, int64_t first, int64_t count) {
      if (count == 0) return;
      const Value terms = ops::flatten(ops::slice(w, axis, first, count) * 0, -1);
      poison = poison ? poison + ops::sum(terms, {0}) : ops::sum(terms, {0});
    };
    for (int axis = 0; axis < std::ssize(o.windows); ++axis) {
      op::Window& window = o.windows[axis];
      const Dim& length = x.shape()[axis + 1];
      if (window.input_dilation != 1 || !length.is_constant() || !window.low.is_constant() ||
          !window.high.is_constant())
        continue;
      // How many taps at an end stay in its padding, even in the window that is furthest from it.
      const int64_t travel =
          (length + window.low + window.high).value() - (window.size - 1) * window.dilation - 1;
      const auto idle = [&](const Dim& padding) {
        return std::min(divide_up(std::max<int64_t>(padding.value() - travel, 0), window.dilation),
                        padding.value() / window.dilation);
      };
      const int64_t low = idle(window.low);
      const int64_t high = idle(window.high);
      if (travel < 0 || low + high == 0 || low + high >= window.size) continue;
      drop(axis, 0, low);
      drop(axis, window.size - high, high);
      window.size -= low + high;
      window.low = window.low - low * window.dilation;
      window.high = window.high - high * window.dilation;
      w = ops::slice(w, axis, low, window.size);
    }
    return poison ? rewriter.builder().emit(o, {x, w}) + poison : Value();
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
      const std::vector<int>& order = permuted->as<op::Transpose>()->permutation;
      padded =
          ops::transpose(rewriter.builder().emit(op::Pad{before_transpose(order, pad->low),
                                                         before_transpose(order, pad->high),
                                                         before_transpose(order, pad->interior)},
                                                 {rewriter[permuted->operands[0]], zero}),
                         order);
    } else {
      padded = rewriter.builder().emit(*pad, {x, zero});
    }
    return rewriter.builder().emit(plain, {padded, rewriter[node.operands[1]]});
  });
}

}  // namespace cinter::passes
