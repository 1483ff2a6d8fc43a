#include "loop/mma.h"

#include <utility>

#include <fmt/format.h>

namespace cinter::loop {
namespace {

template <class S>
const S* only(const Block& block) {
  return block.size() == 1 ? block.front().as<S>() : nullptr;
}

/// `factor` before its cast to the accumulator's dtype, if it then has `dtype`.
Expr uncast(const Expr& factor, DType dtype) {
  if (factor.dtype() == dtype) return factor;
  return factor.as<Cast>() && factor.operand(0).dtype() == dtype ? factor.operand(0) : Expr();
}

/// Whether `operand` is a load that moves by `stride` elements along `loop`.
bool has_stride(const Expr& operand, const For& loop, int64_t stride) {
  const auto* load = operand.as<Load>();
  return load && stride_in(load->indices.front(), loop.index) == Dim(stride);
}

}  // namespace

std::variant<MmaOperands, std::string> operands_of(const Mma& mma) {
  const MmaInstruction& row = mma_instruction(mma.instruction);
  const For* terms = row.k == 1 ? nullptr : only<For>(mma.body);
  const For* columns = only<For>(terms ? terms->body : mma.body);
  const Store* sum = columns ? only<Store>(columns->body) : nullptr;
  if (!sum || columns->kind != LoopKind::kVector ||
      (row.k > 1 && (!terms || terms->index.extent() != row.k)))
    return "its loops must hold one statement, with no test of bounds";

  const auto* multiply = sum->value.as<Apply>();
  if (sum->combiner != ScalarOp::kAdd || !multiply || multiply->op != ScalarOp::kMul ||
      sum->value.dtype() != row.sum || stride_in(sum->index, columns->index) != Dim(1))
    return fmt::format("it adds products to neighbouring sums of {}", name_of(row.sum));

  for (const auto [left, right] : {std::pair(0, 1), std::pair(1, 0)}) {
    const Expr a = uncast(sum->value.operand(left), row.a);
    const Expr b = uncast(sum->value.operand(right), row.b);
    if (!a || !b) continue;
    if (!terms || (has_stride(a, *terms, 1) && has_stride(a, *columns, 0) &&
                   has_stride(b, *terms, 1) && has_stride(b, *columns, row.k)))
      return MmaOperands{terms, columns, sum, a, b};
  }
  return fmt::format(
      "it reads {0} neighbouring {1} for all columns, and {0} {2} for each, end to end", row.k,
      name_of(row.a), name_of(row.b));
}

std::optional<MmaOperands> native_operands(const Mma& mma, const Target& target) {
  const MmaInstruction& row = mma_instruction(mma.instruction);
  if (row.k == 1 || !target.executes(row)) return std::nullopt;
  const auto found = operands_of(mma);
  const auto* operands = std::get_if<MmaOperands>(&found);
  return operands ? std::optional(*operands) : std::nullopt;
}

}  // namespace cinter::loop
