#include "fusion/contraction.h"

#include "base/dim_bounds.h"
#include "graph/views.h"

namespace cinter::fusion {

const Node* transpose_to_ignore(const Program& program, const Node& node) {
  constexpr int64_t kLongRow = 24;
  const auto* convolution = node.as<op::Convolution>();
  const Node* transpose = convolution ? program.producer(node.operands[0]) : nullptr;
  if (!transpose || !transpose->as<op::Transpose>() || is_gemm(program, node)) return nullptr;
  const Shape& result = program.type(node.results[0]).shape;
  const int row = static_cast<int>(result.size()) - 2;
  const bool is_along_rows = row > 0 &&
                             transpose->as<op::Transpose>()->permutation[row] == row + 1 &&
                             has_contiguous_rows(program, transpose->operands[0]);
  return is_along_rows && estimate(result[row]) >= kLongRow &&
                 convolution->windows.back().stride <= 2 &&
                 convolution->windows.back().input_dilation == 1
             ? transpose
             : nullptr;
}

}  // namespace cinter::fusion
