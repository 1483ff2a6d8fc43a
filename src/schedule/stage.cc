// The primitives that touch one stage alone.

#include <algorithm>
#include <span>
#include <utility>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "schedule/nest.h"

namespace cinter::te {
namespace {

using loop::LoopKind;

Loop& find(Nest& nest, const Symbol& index) { return nest.loops[nest.depth_of(index)]; }

void mark(Nest& nest, const Symbol& index, LoopKind kind, int64_t max_extent) {
  Loop& loop = find(nest, index);
  if (loop.reduces && (kind == LoopKind::kParallel || kind == LoopKind::kThread)) {
    fail("'{}' of '{}' reduces, so it can't be parallel: rfactor it first", index.name(),
         nest.name);
  }
  if (range_of(index.extent()).hi > max_extent) {
    fail("'{}' of '{}' may run more than {} times: split it first", index.name(), nest.name,
         max_extent);
  }
  if (loop.kind != LoopKind::kSerial && loop.kind != kind)
    fail("'{}' of '{}' is already scheduled in another way", index.name(), nest.name);
  loop.kind = kind;
}

}  // namespace

Stage::Stage(Nest nest) : nest_(std::make_unique<Nest>(std::move(nest))) {}

Stage::~Stage() = default;

std::vector<Symbol> Stage::loops() const {
  std::vector<Symbol> indices;
  for (const Loop& loop : nest_->loops) indices.push_back(loop.index);
  return indices;
}

Split Stage::split(const Symbol& index, int64_t factor) {
  Nest& n = nest_of(*this);
  if (factor < 1 || factor > kMaxDim + 1)
    fail("can't split '{}' of '{}' by {}", index.name(), n.name, factor);
  const int depth = n.depth_of_plain(index);
  const Symbol outer = Symbol::index(index.name() + "o", ceil_div(index.extent(), factor));
  // Lowering reads a loop's bound from its range, which misses some bounds that `min` can prove.
  const Dim extent = min(index.extent(), factor);
  const Symbol inner =
      Symbol::index(index.name() + "i", range_of(extent).hi > factor ? Dim(factor) : extent);
  n.splits.push_back({index, outer, inner, factor});
  n.loops[depth].index = outer;
  n.loops.insert(n.loops.begin() + depth + 1, {inner, n.loops[depth].reduces});
  return n.splits.back();
}

Symbol Stage::fuse(const Symbol& outer, const Symbol& inner) {
  Nest& n = nest_of(*this);
  const int depth = n.depth_of_plain(outer);
  if (n.depth_of_plain(inner) != depth + 1 ||
      n.loops[depth].reduces != n.loops[depth + 1].reduces) {
    fail("can't fuse '{}' and '{}' of '{}': they must be adjacent, and both reduce or neither",
         outer.name(), inner.name(), n.name);
  }
  n.fuses.push_back({outer, inner, Symbol::index(outer.name(), outer.extent() * inner.extent())});
  n.loops.erase(n.loops.begin() + depth + 1);
  return n.loops[depth].index = n.fuses.back().whole;
}

Stage& Stage::reorder(const std::vector<Symbol>& order) {
  Nest& n = nest_of(*this);
  std::vector<int> places;
  std::vector<Loop> moved;
  for (const Symbol& index : order) {
    places.push_back(n.depth_of(index));
    moved.push_back(find(n, index));
  }
  std::ranges::sort(places);
  if (std::ranges::adjacent_find(places) != places.end()) {
    fail("can't reorder '{}': a loop is listed twice", n.name);
  }
  for (std::size_t i = 0; i < places.size(); ++i) n.loops[places[i]] = std::move(moved[i]);
  return *this;
}

std::pair<Split, Split> Stage::tile(const Symbol& x, const Symbol& y, int64_t x_factor,
                                    int64_t y_factor) {
  const Split xs = split(x, x_factor);
  const Split ys = split(y, y_factor);
  reorder({xs.outer, ys.outer, xs.inner, ys.inner});
  return {xs, ys};
}

Stage& Stage::vectorize(const Symbol& index) {
  constexpr int64_t kMaxLanes = 256;
  mark(nest_of(*this), index, LoopKind::kVector, kMaxLanes);
  return *this;
}

Stage& Stage::unroll(const Symbol& index) {
  constexpr int64_t kMaxCopies = 64;
  mark(nest_of(*this), index, LoopKind::kUnrolled, kMaxCopies);
  return *this;
}

Stage& Stage::parallel(const Symbol& index) {
  mark(nest_of(*this), index, LoopKind::kParallel, INT64_MAX);
  return *this;
}

Stage& Stage::bind(const Symbol& index, GpuAxis axis) {
  if (axis == GpuAxis::kBlock) return parallel(index);
  mark(nest_of(*this), index, LoopKind::kThread, loop::kMaxThreadsInBlock);
  return *this;
}

Stage& Stage::tensorize(const Symbol& index, std::string_view instruction) {
  Nest& n = nest_of(*this);
  const MmaInstruction& row = mma_instruction(instruction);
  const std::span loops = std::span(n.loops).subspan(n.depth_of(index));
  // `operands_of` has the last word, once the loops are lowered.
  const Loop* terms = row.k > 1 && loops.size() > 1 ? &loops.end()[-2] : nullptr;
  const bool has_terms =
      terms && terms->reduces && range_of(terms->index.extent()).hi == row.k_pack;
  if (loops.back().reduces || (row.k > 1 && !has_terms) ||
      (row.m == 1 && loops.size() != (terms ? 2 : 1))) {
    fail("can't tensorize '{}' of '{}': {} takes {}an innermost loop over columns", index.name(),
         n.name, row.name,
         row.k == 1 ? "" : fmt::format("a loop over {} terms, around ", row.k_pack));
  }
  vectorize(loops.back().index);
  if (terms) unroll(terms->index);
  n.tensorized = {&row, index};
  return *this;
}

Stage& Stage::cache_write(const Symbol& index) {
  Loop& loop = find(nest_of(*this), index);
  if (!loop.reduces)
    fail("can't cache writes at '{}' of '{}': it does not reduce", index.name(), nest_->name);
  loop.caches_writes = true;
  return *this;
}

Stage& Stage::prefetch(const Symbol& index, Buffer buffer, Dim position) {
  Nest& n = nest_of(*this);
  for (const Symbol& symbol : symbols_in(position)) {
    if (symbol.is_index() &&
        std::ranges::count(n.axes, symbol) + std::ranges::count(n.reduction.axes, symbol) == 0) {
      fail("can't prefetch in '{}': '{}' is none of its axes", n.name, symbol.name());
    }
  }
  find(n, index).prefetches.push_back({std::move(buffer), std::move(position)});
  return *this;
}

Stage& Stage::compute_at(const Stage& host, const Symbol& index) {
  std::ignore = nest_of(host).depth_of(index);
  nest_of(*this).attachment = {&nest_of(host), index};
  return *this;
}

Stage& Stage::bind(const Tensor& buffer) {
  Nest& n = nest_of(*this);
  const Type& type = n.tensor->type;
  if (buffer != n.tensor && (buffer->body || buffer->call))
    fail("can't store '{}' in '{}', which is no placeholder", n.name, buffer->name);
  if (buffer->type.dtype != type.dtype || buffer->type.size() != type.size()) {
    fail("can't store '{}', which is {}, in '{}', which is {}", n.name, to_string(type),
         buffer->name, to_string(buffer->type));
  }
  n.binding = {buffer, flatten(as_indices(n.axes), type.shape)};
  return *this;
}

}  // namespace cinter::te
