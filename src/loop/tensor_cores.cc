#include "loop/tensor_cores.h"

#include <algorithm>
#include <iterator>

#include "base/dim_bounds.h"
#include "base/overloaded.h"

namespace cinter::loop {
namespace {

/// A thread's number, taken apart.
struct Lane {
  explicit Lane(const Symbol& thread)
      : thread(thread), warp(Symbol::index("warp", floor_div(thread.extent(), kWarpSize))) {}

  [[nodiscard]] Dim apart(const Dim& index) const {
    return substitute(index, {{thread, warp * kWarpSize + group * 4 + member}});
  }
  [[nodiscard]] bool varies(const Dim& index) const {
    return depends_on(apart(index), group) || depends_on(apart(index), member);
  }

  Symbol thread;
  Symbol warp;
  Symbol group = Symbol::index("group", 8);
  Symbol member = Symbol::index("member", 4);
};

const Load* load_in(const Expr& factor, DType dtype) {
  const Expr& narrow = factor.as<Cast>() ? factor.operand(0) : factor;
  return narrow.dtype() == dtype ? narrow.as<Load>() : nullptr;
}

bool keep(Block& block, const Lane& lane, bool is_uniform) {
  bool has_any = false;
  Block code;
  for (Stmt& stmt : block) {
    if (auto* mma = std::get_if<Mma>(&stmt.form)) {
      if (is_uniform && fragments_of(*mma, lane.thread)) {
        has_any = true;
        code.push_back(std::move(stmt));
      } else {
        std::ranges::move(mma->body, std::back_inserter(code));
      }
      continue;
    }
    const bool diverges = match(
        stmt.form, [&](const If& s) { return lane.varies(s.index); },
        [&](const For& s) { return lane.varies(s.index.extent()); },
        [](const Bind&) { return true; }, [](const auto&) { return false; });
    for (Block* inner : blocks_in(stmt)) has_any |= keep(*inner, lane, is_uniform && !diverges);
    code.push_back(std::move(stmt));
  }
  block = std::move(code);
  return has_any;
}

}  // namespace

std::optional<Fragments> fragments_of(const Mma& mma, const Symbol& thread) {
  const auto* row = std::ranges::find(kTensorCores, mma.instruction, &MmaInstruction::name);
  if (row == kTensorCores.end() || mod(thread.extent(), kWarpSize) != 0) return std::nullopt;
  std::vector<Symbol> loops;
  const Block* block = &mma.body;
  for (const int extent : {row->k, 2, 2}) {
    const For* loop = block->size() == 1 ? block->front().as<For>() : nullptr;
    if (!loop || loop->index.extent() != extent) return std::nullopt;
    loops.push_back(loop->index);
    block = &loop->body;
  }
  const Store* sum = block->size() == 1 ? block->front().as<Store>() : nullptr;
  const Apply* product = sum ? sum->value.as<Apply>() : nullptr;
  if (!product || product->op != ScalarOp::kMul || sum->combiner != ScalarOp::kAdd ||
      sum->value.dtype() != row->sum || sum->buffer->memory != Array::Memory::kRegisters)
    return std::nullopt;
  const Load* a = load_in(sum->value.operand(0), row->a);
  const Load* b = load_in(sum->value.operand(1), row->b);
  const auto is_staged = [](const Load* x) {
    return x && x->buffer->memory != Array::Memory::kRegisters;
  };
  if (!is_staged(a) || !is_staged(b)) return std::nullopt;

  const Symbol& term = loops[0];
  const Symbol& i = loops[1];
  const Symbol& j = loops[2];
  const Lane lane(thread);
  const Dim left = lane.apart(a->indices[0]);
  const Dim right = lane.apart(b->indices[0]);
  if (depends_on(left, lane.member) || depends_on(left, j) || depends_on(right, lane.group) ||
      depends_on(right, i) || depends_on(sum->index, term) || !depends_on(sum->index, i) ||
      !depends_on(sum->index, j))
    return std::nullopt;

  const Dim warp = floor_div(thread, kWarpSize);
  const Dim g = mod(floor_div(thread, 4), 8);
  const Dim first_term = mod(thread, 4) * row->k_pack;
  Fragments x{row, {sum->buffer, {}}, {a->buffer, {}}, {b->buffer, {}}};
  for (const int half : {0, 1}) {
    for (const int other : {0, 1})
      x.sums.elements.push_back(substitute(sum->index, {{i, half}, {j, other}}));
    for (const int down : {0, 1}) {
      for (int p = 0; p < row->k_pack; ++p) {
        const Dim k = first_term + half * row->k / 2 + p;
        x.a.elements.push_back(
            substitute(left, {{lane.warp, warp}, {lane.group, g}, {i, down}, {term, k}}));
        if (down == 1) continue;
        // Column g is where thread g / 2 of each group has a sum.
        x.b.elements.push_back(substitute(
            right, {{lane.warp, warp}, {lane.member, floor_div(g, 2)}, {j, mod(g, 2)}, {term, k}}));
      }
    }
  }
  return x;
}

bool keep_tensor_cores(Block& body, const Symbol& thread) { return keep(body, Lane(thread), true); }

}  // namespace cinter::loop
