#include "passes/gpu.h"

#include "base/dim_bounds.h"
#include "base/registry.h"
#include "fusion/quantization.h"
#include "graph/rewriter.h"
#include "ops/ops.h"

namespace cinter::passes {

Program split_long_reductions(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    const auto* reduce = node.as<op::Reduce>();
    if (!reduce || reduce->axes.empty()) return {};
    const int first = reduce->axes.front();
    const int count = static_cast<int>(reduce->axes.size());
    if (reduce->axes.back() != first + count - 1) return {};
    const Value x = rewriter[node.operands[0]];
    const std::span<const Dim> shape = x.shape();
    const Dim outer = product(shape.first(first));
    const Dim length = product(shape.subspan(first, count));
    const Dim inner = product(shape.subspan(first + count));

    // A block takes a long row at once, but a thread walks a column alone.
    const int64_t chunk = inner == 1 ? 8192 : 64;
    const int64_t enough_results = inner == 1 ? 8 : 32 << 10;
    const Dim results = outer * inner;
    if (provably_le(length, 4 * chunk) || !results.is_constant() ||
        results.value() >= enough_results)
      return {};

    const Dim chunks = ceil_div(length, chunk);
    Value terms = ops::widen(ops::reshape(x, {outer, length, inner}));
    if (chunks * chunk != length) {
      const Value fill =
          ops::scalar(x.builder(), identity_of(reduce->combiner, terms.dtype()).value());
      terms = x.builder().emit(op::Pad{{0, 0, 0}, {0, chunks * chunk - length, 0}, {0, 0, 0}},
                               {terms, fill});
    }
    terms = ops::reshape(terms, {outer, chunks, chunk, inner});
    const Value partial =
        x.builder().emit(op::Materialize{}, {ops::reduce(reduce->combiner, terms, {2})});
    const Value total = ops::cast(ops::reduce(reduce->combiner, partial, {1}), x.dtype());
    return ops::reshape(total, program.type(node.results[0]).shape);
  });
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
