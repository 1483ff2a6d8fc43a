#include "fusion/contraction.h"

#include <algorithm>

#include "base/dim_bounds.h"
#include "graph/views.h"

namespace cinter::fusion {

int64_t groups_of(const Node& contraction) {
  const auto* convolution = contraction.as<op::Convolution>();
  return convolution ? convolution->groups : 1;
}

bool is_gemm(const Program& program, const Node& contraction) {
  const Dim& columns = program.type(contraction.results[0]).shape.back();
  const int64_t groups = groups_of(contraction);
  return !columns.is_constant() || columns.value() >= (groups == 1 ? 2 : 4 * groups);
}

op::Layout Microkernel::layout() const {
  if (k_pack() == 1) return {.order = {0, 2, 3, 1}, .tiled = {3}, .tiles = {width}};
  return {.order = {0, 2, 3, 1}, .tiled = {3, 1}, .tiles = {width, k_pack()}};
}

Microkernel choose_microkernel(const Program& program, const Node& gemm, const Target& target) {
  const DType left = program.type(gemm.operands[0]).dtype;
  const Type& right = program.type(gemm.operands[1]);
  const DType sum = program.type(gemm.results[0]).dtype;
  const auto suits = [&](const MmaInstruction* row) {
    // With one term, the operands are cast in registers. With several, they are read as they lie.
    return row->sum == sum && (row->k == 1 || (row->a == left && row->b == right.dtype &&
                                               mod(right.shape.end()[-2], row->k) == 0));
  };
  const auto best = std::ranges::find_if(target.instructions, suits);
  // Two vectors by six rows fill 16 registers, and four by six fill 32.
  Microkernel kernel{best == target.instructions.end() ? nullptr : *best,
                     int64_t{target.lanes(sum)} * (target.vector_registers / 8)};
  // A panel is no wider than its columns need, or it would be mostly zeros.
  const Dim columns = floor_div(right.shape.back(), groups_of(gemm));
  while (!kernel.takes_rows() && kernel.width > target.lanes(sum) &&
         provably_le(2 * columns, kernel.width))
    kernel.width /= 2;
  return kernel;
}

const Node* transpose_to_ignore(const Program& program, const Node& node) {
  // For a lone 3x3 layer, the wrong layout costs 30% on rows of 7, and 50% on rows of 56. From 14
  // to 28 the two are within a fifth.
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
