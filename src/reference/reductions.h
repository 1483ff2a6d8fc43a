#pragma once

#include <functional>
#include <span>

#include "graph/op.h"
#include "reference/elements.h"

/// The primitives that combine many elements into one. cinter/primitives.h says what each means.
/// Floats accumulate in double. `shape` is the result's, and the padding of a window is constant
/// here.
namespace cinter::reference {

[[nodiscard]] Tensor reduce(const Tensor& x, ScalarOp combiner, std::span<const int> axes,
                            const Sizes& shape);
/// One tuple of the results: that at `place`, where the operands have `shape`.
[[nodiscard]] std::vector<Scalar> reduce_tuple_at(
    const op::ReduceTuple& o, const Sizes& shape, Index place,
    const std::function<Scalar(std::size_t operand, const Index&)>& at);
[[nodiscard]] Tensor reduce_window(const Tensor& x, ScalarOp combiner,
                                   std::span<const op::Window> windows, const Sizes& shape);
[[nodiscard]] Tensor scan(const Tensor& x, ScalarOp combiner, int axis);

/// The operands of these two already have the accumulator's dtype.
[[nodiscard]] Tensor dot(const Tensor& a, const Tensor& b, const op::Dot& o, const Sizes& shape);
[[nodiscard]] Tensor convolution(const Tensor& x, const Tensor& weights, const op::Convolution& o,
                                 const Sizes& shape);
[[nodiscard]] Tensor masked_convolution(const Tensor& x, const Tensor& weights, const Tensor& mask,
                                        const Tensor& otherwise, const op::MaskedConvolution& o);

}  // namespace cinter::reference
