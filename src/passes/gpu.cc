#include "passes/gpu.h"

#include "base/dim_bounds.h"
#include "fusion/quantization.h"
#include "graph/rewriter.h"
#include "host/registry.h"
#include "ops/ops.h"

namespace cinter::passes {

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
