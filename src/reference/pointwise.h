#pragma once

#include <functional>
#include <vector>

#include "cinter/primitives.h"
#include "reference/elements.h"

/// The primitives of quantisation and layout, one element at a time, for the interpreter and the
/// probe alike. cinter/primitives.h says what each means.
namespace cinter::reference {

struct Operands {
  std::vector<Sizes> shapes;
  std::function<Scalar(std::size_t operand, const Index&)> at;
};

/// The result's element at `index`. The result is held as `dtype`.
[[nodiscard]] Scalar element_of(const op::Quantize& o, const Operands& in, const Index& index,
                                DType dtype);
[[nodiscard]] Scalar element_of(const op::Dequantize& o, const Operands& in, const Index& index,
                                DType dtype);
[[nodiscard]] Scalar element_of(const op::Pack& o, const Operands& in, const Index& index,
                                DType dtype);
[[nodiscard]] Scalar element_of(const op::Unpack& o, const Operands& in, const Index& index,
                                DType dtype);

template <class O>
concept Pointwise = requires(const O& o) { element_of(o, Operands(), Index(), DType()); };

}  // namespace cinter::reference
