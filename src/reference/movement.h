#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/scalar_op.h"
#include "reference/elements.h"

/// The primitives that move elements about. cinter/primitives.h says what each means. Sizes are
/// concrete here, and `shape` is always the result's.
namespace cinter::reference {

[[nodiscard]] Tensor broadcast(const Tensor& x, const Sizes& shape);
[[nodiscard]] Tensor transpose(const Tensor& x, std::span<const int> permutation,
                               const Sizes& shape);
[[nodiscard]] Tensor slice(const Tensor& x, const Index& starts, const Sizes& steps,
                           const Sizes& shape);
[[nodiscard]] Tensor pad(const Tensor& x, const Scalar& fill, const Sizes& low, const Sizes& high,
                         const Sizes& interior);
[[nodiscard]] Tensor concat(std::span<const Tensor> parts, int axis, const Sizes& shape);
[[nodiscard]] Tensor append(const Tensor& past, const Tensor& more, const Tensor& starts,
                            const Sizes& shape);
[[nodiscard]] Tensor gather(const Tensor& data, std::span<const Tensor> indices, int axis,
                            const Sizes& shape);
[[nodiscard]] Tensor scatter(const Tensor& data, const Tensor& updates,
                             std::span<const Tensor> indices, int axis,
                             std::optional<ScalarOp> combiner);
[[nodiscard]] std::vector<Tensor> sort(std::span<const Tensor> operands, bool descending);
/// The coordinates of the true elements, as i64[rank, count].
[[nodiscard]] Tensor nonzero(const Tensor& mask);

}  // namespace cinter::reference
