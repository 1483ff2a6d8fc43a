#pragma once

#include "graph/program.h"

/// Between two layers of a quantised model lie a few ops in floats, and a `Quantize`. These passes
/// leave as little of them as they can.
namespace cinter::passes {

/// quantize(max_pool(dequantize(q)))  =>  max_pool(quantize(dequantize(q))), and likewise for views
/// and concats. Where the two have one scale and zero point, they then cancel. So a pool or a
/// concat of 8-bit values reads and writes 8 bits. Changes no result.
[[nodiscard]] Program hoist_quantize(const Program& program);

/// quantize(relu(fma_ftz(sums, a, 0) + b), s)  =>  quantize(relu(fma(sums, a / s, b / s)), 1), for
/// constant a, b and s, where `multiply_as_integers` has made the sums of a matmul of floats.
///
/// Changes rounding by less than that matmul might. Anywhere else, as after integer sums that the
/// model spells out, the standard fixes each bit of what is quantised, and so the division stays.
[[nodiscard]] Program fold_requantization(const Program& program);

/// quantize(x, s)  =>  quantize(x / s, 1), for a scalar s. `fold_requantization` folds that
/// division in the same way, so a check can hold its result before it is rounded to a step.
[[nodiscard]] Program divide_before_quantize(const Program& program);

}  // namespace cinter::passes
