#include "schedule/accumulate.h"

#include <ranges>
#include <utility>

namespace cinter::te {
namespace {

using loop::Block;

void append(Block& block, Block more) { std::ranges::move(more, std::back_inserter(block)); }

Slot registers_for(const Fields& values, const char* name, const Lanes& lanes) {
  Slot slot{{}, lanes.lane};
  for (const Expr& value : values) {
    auto array = std::make_shared<loop::Array>(name, Type{value.dtype(), {lanes.width}},
                                               loop::Array::Memory::kRegisters);
    array->padded = true;
    slot.fields.push_back(std::move(array));
  }
  return slot;
}

/// `block` without its allocations, which go to `arrays`.
Block lift_allocations(Block block, std::vector<Buffer>& arrays) {
  Block rest;
  for (loop::Stmt& stmt : block) {
    for (Block* inner : blocks_in(stmt)) *inner = lift_allocations(std::move(*inner), arrays);
    if (auto* allocation = std::get_if<loop::Allocate>(&stmt.form)) {
      arrays.push_back(allocation->buffer);
      append(rest, std::move(allocation->body));
    } else {
      rest.push_back(std::move(stmt));
    }
  }
  return rest;
}

}  // namespace

Fields load(const Slot& slot) {
  Fields values;
  for (const Buffer& field : slot.fields) values.push_back(loop::load(field, {slot.index}));
  return values;
}

Block assign(const Slot& slot, const Fields& values) {
  Block code;
  for (const Buffer& field : slot.fields)
    code.push_back({loop::Store{field, slot.index, values[code.size()], std::nullopt}});
  return code;
}

Block accumulate(const Slot& slot, const Fields& values, const Reduction& reduction,
                 const Lanes& lanes) {
  if (!reduction.tuple) {
    return {{loop::Store{slot.fields.front(), slot.index, values.front(), reduction.combiner,
                         reduction.contracts}}};
  }
  const Slot old = registers_for(values, "old", lanes);
  const Slot fresh = registers_for(values, "new", lanes);
  Block code = assign(old, load(slot));
  append(code, assign(fresh, values));
  append(code, assign(slot, reduction.tuple->combine(load(old), load(fresh))));
  return allocate(old.fields, allocate(fresh.fields, std::move(code)));
}

Block fold_lanes(const Slot& first, int width, const Reduction& reduction) {
  Block code;
  for (int half = width / 2; half > 0; half /= 2) {
    const Symbol lane = Symbol::index("lane", half);
    const Slot low{first.fields, first.index + lane};
    const Fields high = load({first.fields, low.index + half});
    append(code, vector_loop(lane, half, accumulate(low, high, reduction, {lane, half})));
  }
  return code;
}

Block allocate(const std::vector<Buffer>& arrays, Block body) {
  for (const Buffer& array : std::views::reverse(arrays)) {
    Block outer;
    outer.push_back({loop::Allocate{array, std::move(body)}});
    body = std::move(outer);
  }
  return body;
}

Block vector_loop(const Symbol& lane, int width, Block body) {
  std::vector<Buffer> arrays;
  Block code;
  code.push_back(
      {loop::For{lane, loop::LoopKind::kVector, width, lift_allocations(std::move(body), arrays)}});
  return allocate(arrays, std::move(code));
}

}  // namespace cinter::te
