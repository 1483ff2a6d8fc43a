#include "passes/gpu.h"

#include "base/dim_bounds.h"
#include "base/overloaded.h"
#include "base/tensor.h"
#include "fusion/quantization.h"
#include "graph/rewriter.h"
#include "host/registry.h"
#include "ops/ops.h"

namespace cinter::passes {

namespace {

/// The same reduction, along one other axis.
std::vector<Value> reduce_along(const Node& node, int axis, const std::vector<Value>& fields) {
  Op op = node.op;
  match(
      op, [&](op::Reduce& o) { o.axes = {axis}; }, [&](op::ReduceTuple& o) { o.axes = {axis}; },
      [](auto&) {});
  return fields.front().builder().emit_all(op, fields);
}

/// The results of `node`, flattened, or none if it is no long reduction.
std::vector<Value> reduce_in_chunks(const Node& node, std::vector<Value> fields) {
  const auto* reduce = node.as<op::Reduce>();
  const auto* tuple = node.as<op::ReduceTuple>();
  const std::vector<int> axes = reduce ? reduce->axes : tuple ? tuple->axes : std::vector<int>();
  if (axes.empty() || axes.back() != axes.front() + std::ssize(axes) - 1) return {};
  Builder& builder = fields.front().builder();
  const std::span<const Dim> shape = fields.front().shape();
  const Dim outer = product(shape.first(axes.front()));
  const Dim length = product(shape.subspan(axes.front(), axes.size()));
  const Dim inner = product(shape.subspan(axes.back() + 1));

  // A block takes a long row at once, but a thread walks a column alone.
  const int64_t chunk = inner == 1 ? 8192 : 64;
  const int64_t enough_results = inner == 1 ? 8 : 32 << 10;
  const Dim results = outer * inner;
  if (provably_le(length, 4 * chunk) || !results.is_constant() || results.value() >= enough_results)
    return {};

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
  fields = reduce_along(node, 2, fields);
  for (Value& partial : fields) partial = builder.emit(op::Materialize{}, {partial});
  return reduce_along(node, 1, fields);
}

}  // namespace

Program split_long_reductions(const Program& program) {
  Rewriter rewriter(program);
  for (const Node& node : program.nodes) {
    rewriter.builder().set_source(node.source);
    const std::vector<Value> totals = reduce_in_chunks(node, rewriter.operands_of(node));
    if (totals.empty()) rewriter.keep(node);
    for (std::size_t i = 0; i < totals.size(); ++i) {
      const auto& [dtype, shape] = program.type(node.results[i]);
      rewriter[node.results[i]] = ops::reshape(ops::cast(totals[i], dtype), shape);
    }
  }
  return rewriter.finish();
}

Program call_library(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    // Below these, launching an epilogue costs more than the library gains.
    constexpr int64_t kManyRows = 32;
    constexpr int64_t kManyWeights = 256 << 10;
    const auto* dot = node.as<op::Dot>();
    if (!dot || dot->batch_rank != 0 || dot->accumulator != DType::kF32) return {};
    const Value x = rewriter[node.operands[0]];
    const Value w = rewriter[node.operands[1]];
    const Dim rows = product(std::span(x.shape()).first(x.rank() - 1));
    if (arithmetic_type(x.dtype()) != DType::kF32 || !provably_le(kManyWeights, w.type().size()) ||
        estimate(rows) < kManyRows || fusion::is_dequantized_on_load(program, node.operands[1])) {
      return {};
    }
    const op::CustomCall call{std::string(kLibraryGemm), {{DType::kF32, {rows, w.shape()[1]}}}};
    const Value product = x.builder().emit(call, {ops::reshape(x, {rows, w.shape()[0]}), w});
    return ops::reshape(product, program.type(node.results[0]).shape);
  });
}

}  // namespace cinter::passes
