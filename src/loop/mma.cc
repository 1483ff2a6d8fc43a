#include "loop/mma.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/dim_bounds.h"

namespace cinter::loop {
namespace {

/// `factor` before its cast to the accumulator's dtype, if it then has `dtype`.
Expr uncast(const Expr& factor, DType dtype) {
  if (factor.dtype() == dtype) return factor;
  return factor.as<Cast>() && factor.operand(0).dtype() == dtype ? factor.operand(0) : Expr();
}

/// Whether `position` moves by `stride` along `loop`, or without that by any fixed amount.
bool moves(const Dim& position, const For* loop, std::optional<int64_t> stride = std::nullopt) {
  if (loop == nullptr) return true;
  const std::optional<Dim> found = stride_in(position, loop->index);
  return found && (!stride || found == Dim(*stride));
}

/// Finds the statement, and gives each loop around it its role. False if one is left over.
bool find_loops(const Mma& mma, const MmaInstruction& row, MmaOperands& x) {
  std::vector<const For*> loops;
  for (const Block* block = &mma.body; !x.sum;) {
    if (block->empty()) return false;
    for (const Stmt& stmt : std::span(*block).first(block->size() - 1)) {
      if (row.m == 1 || loops.size() > 1 || !stmt.as<Prefetch>()) return false;
      x.prefetches.push_back(stmt.as<Prefetch>());
    }
    x.sum = block->back().as<Store>();
    if (x.sum) break;
    if (!block->back().as<For>()) return false;
    block = &loops.emplace_back(block->back().as<For>())->body;
  }
  const auto is_ragged = [&](const For* inner) {
    return std::ranges::any_of(
        loops, [&](const For* outer) { return depends_on(inner->index.extent(), outer->index); });
  };
  if (std::ranges::any_of(loops, is_ragged)) return false;

  const auto take = [&](const For*& role, bool reduces, const Dim& extent = 0) {
    if (loops.empty() || depends_on(x.sum->index, loops.back()->index) == reduces ||
        (extent != 0 && loops.back()->index.extent() != extent))
      return false;
    role = loops.back();
    loops.pop_back();
    return true;
  };
  if (!take(x.columns, false) || x.columns->kind != LoopKind::kVector) return false;
  if (row.k > 1 && !take(x.terms, true, row.k_pack)) return false;
  if (row.loads_tiles() && !take(x.packs, true, row.k / row.k_pack)) return false;
  if (row.runs_a_tile()) {
    take(x.rows, false);
    take(x.depth, true);
  }
  const auto is_for_a_row = [&](const Prefetch* s) { return depends_on(s->index, x.rows->index); };
  return loops.empty() && !(x.rows && std::ranges::any_of(x.prefetches, is_for_a_row));
}

bool has_layout(const MmaInstruction& row, const MmaOperands& x) {
  if (!x.a.as<Load>() || !x.b.as<Load>()) return false;
  const auto& [left, a] = *x.a.as<Load>();
  const auto& [right, b] = *x.b.as<Load>();
  return left != x.sum->buffer && right != x.sum->buffer && moves(a[0], x.terms, 1) &&
         moves(a[0], x.packs, row.k_pack) && moves(a[0], x.columns, 0) && moves(b[0], x.terms, 1) &&
         moves(b[0], x.packs) && moves(b[0], x.rows, 0) && moves(b[0], x.columns, row.k_pack) &&
         (!row.loads_tiles() || moves(a[0], x.rows));
}

}  // namespace

std::variant<MmaOperands, std::string> operands_of(const Mma& mma) {
  const MmaInstruction& row = mma_instruction(mma.instruction);
  MmaOperands x;
  if (!find_loops(mma, row, x)) return "its loops must hold one statement, with no test of bounds";

  const auto* multiply = x.sum->value.as<Apply>();
  if (x.sum->combiner != ScalarOp::kAdd || !multiply || multiply->op != ScalarOp::kMul ||
      x.sum->value.dtype() != row.sum || !moves(x.sum->index, x.columns, 1) ||
      !moves(x.sum->index, x.rows))
    return fmt::format("it adds products to neighbouring sums of {}", name_of(row.sum));

  const Dim rows = x.rows ? x.rows->index.extent() : 1;
  if (row.loads_tiles() && !provably_le(rows, 2 * row.m))
    return fmt::format("its registers hold at most {} rows", 2 * row.m);
  if (!row.loads_tiles() && x.rows && x.rows->kind != LoopKind::kUnrolled)
    return "its loop over rows must be unrolled";

  if (row.short_steps > 0 && x.depth && !provably_le(x.depth->index.extent(), row.short_steps))
    return fmt::format("its loop over K takes at most {} steps", row.short_steps);

  // An instruction of one row works lane by lane, and so may broadcast either of its operands.
  const auto exchanged = row.m == 1 ? std::pair(row.b, row.a) : std::pair(row.a, row.b);
  for (const auto& [a, b] : {std::pair(row.a, row.b), exchanged}) {
    for (const int left : {0, 1}) {
      x.a = uncast(x.sum->value.operand(left), a);
      x.b = uncast(x.sum->value.operand(1 - left), b);
      if (x.a && x.b && (row.k == 1 || has_layout(row, x))) return x;
    }
  }
  return fmt::format("it reads {} neighbouring {} for all columns, and {} {} for each, end to end",
                     row.k, name_of(row.a), row.k_pack, name_of(row.b));
}

std::optional<MmaOperands> native_operands(const Mma& mma, const Target& target) {
  const MmaInstruction& row = mma_instruction(mma.instruction);
  if (row.k == 1 || !target.executes(row)) return std::nullopt;
  const auto found = operands_of(mma);
  const auto* operands = std::get_if<MmaOperands>(&found);
  return operands ? std::optional(*operands) : std::nullopt;
}

}  // namespace cinter::loop
