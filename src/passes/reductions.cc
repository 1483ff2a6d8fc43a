#include "passes/reductions.h"

#include <algorithm>

#include "base/dim_bounds.h"
#include "base/overloaded.h"
#include "base/rounding.h"
#include "base/tensor.h"
#include "cost/tiles.h"
#include "graph/rewriter.h"
#include "ops/ops.h"

namespace cinter::passes {
namespace {

/// The same reduction, along other axes.
std::vector<Value> reduce_along(const Node& node, const std::vector<int>& axes,
                                const std::vector<Value>& fields) {
  Op op = node.op;
  match(
      op, [&](op::Reduce& o) { o.axes = axes; }, [&](op::ReduceTuple& o) { o.axes = axes; },
      [](auto&) {});
  return fields.front().builder().emit_all(op, fields);
}

/// The same in two kernels, the second of which reduces `last`.
std::vector<Value> reduce_twice(const Node& node, const std::vector<int>& first, int last,
                                const std::vector<Value>& fields) {
  std::vector<Value> partial = reduce_along(node, first, fields);
  for (Value& x : partial) x = x.builder().emit(op::Materialize{}, {x});
  return reduce_along(node, {last}, partial);
}

/// Whether a task would take a part of each row, and more of those than stay in its cache. Another
/// core has then written half of the lines that it reads, and no prefetcher follows it.
bool has_long_thin_tiles(const Dim& outer, const Dim& length, const Dim& inner,
                         const Target& target) {
  if (target.gpu || !outer.is_constant() || !inner.is_constant()) return false;
  const int64_t columns = cost::tile_columns(outer.value() * inner.value(), target);
  return columns < inner.value() &&
         estimate(length) >= target.l2_bytes / 2 / (columns * size_of(DType::kF32));
}

/// The rows of [outer, length, inner] in a chunk, or 0 if the results are work enough for all.
int64_t chunk_of(const Dim& outer, const Dim& length, const Dim& inner, const Target& target) {
  constexpr int64_t kLongRun = 8192;
  if (!outer.is_constant() || !inner.is_constant() || inner == 0) return 0;
  if (target.gpu) {
    // A block takes a long row at once, but a thread walks a column alone.
    const int64_t chunk = inner == 1 ? kLongRun : 64;
    const int64_t enough_results = inner == 1 ? 8 : 32 << 10;
    const bool is_long = !provably_le(length, 4 * chunk);
    return is_long && outer.value() * inner.value() < enough_results ? chunk : 0;
  }
  constexpr int64_t kLeastColumns = 16;  // Of a task: a cache line.
  const int64_t chunk = divide_up(kLongRun, inner.value());
  if (outer.value() * divide_up(inner.value(), kLeastColumns) >= target.cores ||
      estimate(length) <= 4 * chunk)
    return 0;
  // One that divides the length needs no padding.
  for (int64_t rows = chunk; length.is_constant() && 4 * rows > chunk; --rows) {
    if (length.value() % rows == 0) return rows;
  }
  return chunk;
}

/// The results of `node`, in any shape, or none if it is no long reduction.
std::vector<Value> reduce_in_chunks(const Node& node, std::vector<Value> fields,
                                    const Target& target) {
  constexpr int64_t kLeastRows = 64;
  const auto* reduce = node.as<op::Reduce>();
  const auto* tuple = node.as<op::ReduceTuple>();
  const std::vector<int> axes = reduce ? reduce->axes : tuple ? tuple->axes : std::vector<int>();
  if (axes.empty()) return {};
  Builder& builder = fields.front().builder();
  const std::span<const Dim> shape = fields.front().shape();
  for (int axis = axes.front(); axis < axes.back(); ++axis) {
    if (shape[axis] != 1 && std::ranges::count(axes, axis) == 0) return {};
  }
  const Dim outer = product(shape.first(axes.front()));
  const Dim length = product(shape.subspan(axes.front(), axes.back() + 1 - axes.front()));
  const Dim inner = product(shape.subspan(axes.back() + 1));
  // The places of the first axis are chunks that need no reshape, and so share loops with whatever
  // computes the terms. A batch norm's gradient took 0.4 times as long by images.
  const Dim& slabs = shape[axes.front()];
  if (axes.size() > 1 && has_long_thin_tiles(outer, length, inner, target) &&
      provably_le(4 * target.cores, slabs) && provably_le(kLeastRows * slabs, length)) {
    for (Value& terms : fields) terms = ops::widen(terms);
    return reduce_twice(node, {axes.begin() + 1, axes.end()}, axes.front(), fields);
  }
  const int64_t chunk = chunk_of(outer, length, inner, target);
  if (chunk == 0) return {};

  const Dim chunks = ceil_div(length, chunk);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    Value terms = ops::widen(ops::reshape(fields[i], {outer, length, inner}));
    if (chunks * chunk != length) {
      const Scalar identity = tuple ? element(tuple->identity[i], 0)
                                    : identity_of(reduce->combiner, terms.dtype()).value();
      terms = builder.emit(op::Pad{{0, 0, 0}, {0, chunks * chunk - length, 0}, {0, 0, 0}},
                           {terms, ops::scalar(builder, identity)});
    }
    fields[i] = ops::reshape(terms, {outer, chunks, chunk, inner});
  }
  return reduce_twice(node, {2}, 1, fields);
}

Value separated(const op::ReduceWindow& pool, Value x) {
  // A second stage costs about as much as this many taps, for each of its elements.
  constexpr int64_t kTapsOfAStage = 6;
  const auto wide =
      std::ranges::find_if(pool.windows, [](const op::Window& w) { return w.size > 1; });
  if (wide == pool.windows.end()) return {};
  const auto axis = wide - pool.windows.begin();
  op::ReduceWindow first{pool.combiner, std::vector<op::Window>(pool.windows.size())};
  op::ReduceWindow rest = pool;
  std::swap(first.windows[axis], rest.windows[axis]);
  double taps = 1;
  double strides = 1;
  for (const op::Window& window : rest.windows) {
    taps *= static_cast<double>(window.size);
    strides *= static_cast<double>(window.stride);
  }
  const auto size = static_cast<double>(wide->size);
  if (taps + strides * (size + kTapsOfAStage) >= taps * size) return {};
  return x.builder().emit(rest, {x.builder().emit(first, {x})});
}

Value separated(const op::Reduce& o, Value x, int lanes) {
  const int last = x.rank() - 1;
  if (o.axes.size() < 2 || o.axes.back() != last || o.axes.end()[-2] == last - 1 ||
      !provably_le(x.shape()[last] + 1, 2 * lanes))
    return {};
  const op::Reduce first{o.combiner, {o.axes.begin(), o.axes.end() - 1}};
  int64_t terms = 1;
  for (const int axis : first.axes) terms *= std::min<int64_t>(estimate(x.shape()[axis]), lanes);
  if (terms < lanes) return {};
  const Value columns = x.builder().emit(first, {x});
  return x.builder().emit(op::Reduce{o.combiner, {columns.rank() - 1}}, {columns});
}

}  // namespace

Program split_long_reductions(const Program& program, const Target& target) {
  Rewriter rewriter(program);
  for (const Node& node : program.nodes) {
    rewriter.builder().set_source(node.source);
    const std::vector<Value> totals = reduce_in_chunks(node, rewriter.operands_of(node), target);
    if (totals.empty()) rewriter.keep(node);
    for (std::size_t i = 0; i < totals.size(); ++i) {
      const auto& [dtype, shape] = program.type(node.results[i]);
      rewriter[node.results[i]] = ops::reshape(ops::cast(totals[i], dtype), shape);
    }
  }
  return rewriter.finish();
}

Program separate_reductions(const Program& program, const Target& target) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    const auto* pool = node.as<op::ReduceWindow>();
    const auto* reduce = node.as<op::Reduce>();
    if (!pool && !reduce) return {};
    const Value x = rewriter[node.operands[0]];
    // A narrower partial result would be rounded.
    if (x.dtype() != arithmetic_type(x.dtype())) return {};
    return pool ? separated(*pool, x) : separated(*reduce, x, target.lanes(x.dtype()));
  });
}

}  // namespace cinter::passes
