#include "passes/padding.h"

#include "fusion/contraction.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"
#include "passes/contraction.h"

namespace cinter::passes {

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
