#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/tensor.h"
#include "base/watch.h"
#include "cinter/scalar.h"

/// Tensors, one element at a time. Nothing here assumes that elements are aligned.
namespace cinter::reference {

using Sizes = std::vector<int64_t>;
using Index = std::vector<int64_t>;

/// Calls `visit(index)` for each index of `shape`, in row-major order.
template <class Visit>
void for_each_index(std::span<const int64_t> shape, Visit&& visit) {
  for (const int64_t size : shape) {
    if (size == 0) return;
  }
  Index index(shape.size());
  for (Pacer pacer;; pacer.advance()) {
    visit(static_cast<const Index&>(index));
    auto axis = std::ssize(shape) - 1;
    while (axis >= 0 && ++index[axis] == shape[axis]) index[axis--] = 0;
    if (axis < 0) return;
  }
}

/// The row-major position of `index`.
[[nodiscard]] inline int64_t position_of(const Index& index, std::span<const int64_t> shape) {
  int64_t position = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    position = position * shape[axis] + index[axis];
  }
  return position;
}

[[nodiscard]] inline Scalar at(const Tensor& tensor, const Index& index) {
  return element(tensor, position_of(index, tensor.shape()));
}

/// Casts `value` to the tensor's dtype.
inline void put(Tensor& tensor, int64_t position, const Scalar& value) {
  value.cast(tensor.dtype()).store(tensor.data() + position * size_of(tensor.dtype()));
}

inline void put(Tensor& tensor, const Index& index, const Scalar& value) {
  put(tensor, position_of(index, tensor.shape()), value);
}

/// The tensor that holds `value(index)` at each index.
template <class Value>
[[nodiscard]] Tensor tabulate(DType dtype, const Sizes& shape, Value&& value) {
  Tensor result(dtype, shape);
  int64_t position = 0;
  for_each_index(shape, [&](const Index& index) { put(result, position++, value(index)); });
  return result;
}

[[nodiscard]] inline Tensor filled(const Sizes& shape, const Scalar& value) {
  return tabulate(value.dtype(), shape, [&](const Index&) { return value; });
}

/// `tensor` itself, if it already has this dtype.
[[nodiscard]] inline Tensor cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  return tabulate(dtype, tensor.shape(), [&](const Index& index) { return at(tensor, index); });
}

/// f64 for any float, and `dtype` itself for the rest.
[[nodiscard]] constexpr DType widened(DType dtype) { return is_float(dtype) ? DType::kF64 : dtype; }

}  // namespace cinter::reference
