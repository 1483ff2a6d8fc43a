#pragma once

#include <functional>

#include "base/indices.h"
#include "graph/program.h"
#include "loop/expr.h"

/// Quantisation inside a kernel.
///
/// Weights are *dequantised on load* if they are the result of a `Dequantize`, or of a cast from a
/// narrower dtype. A GEMM or a gather then computes each as it reads it, so only the narrow ones
/// are ever in memory. The pass `sink-dequantize` brings those ops next to their readers.
namespace cinter::fusion {

/// Whether `node` casts to a float of more bytes.
[[nodiscard]] bool is_widening_cast(const Program& program, const Node& node);

[[nodiscard]] bool is_dequantized_on_load(const Program& program, ValueId weights);

/// Whether `node` is a GEMM or a gather, and this is the operand that would be its weights.
[[nodiscard]] bool can_dequantize_on_load(const Program& program, const Node& node,
                                          std::size_t operand);

using ElementReader = std::function<loop::Expr(ValueId, const Indices&)>;

/// The element at `at` of the result of `node`, which is a `Quantize` or a `Dequantize`.
[[nodiscard]] loop::Expr quantized_element(const Program& program, const Node& node,
                                           const Indices& at, const ElementReader& read);
[[nodiscard]] loop::Expr dequantized_element(const Program& program, const Node& node,
                                             const Indices& at, const ElementReader& read);

}  // namespace cinter::fusion
