#include "reference/pointwise.h"

#include "reference/arithmetic.h"

namespace cinter::reference {
namespace {

/// The scale or the zero point of the element at `index`.
Scalar parameter(const auto& o, const Operands& in, std::size_t operand, const Index& index) {
  const Sizes& shape = in.shapes[operand];
  Index place(shape.size());
  for (int a = 0; a < std::ssize(shape); ++a)
    place[a] = shape[a] == 1 ? 0 : index[a] / (a == o.axis ? o.block : 1);
  return in.at(operand, place);
}

Scalar field(const op::Dequantize& o, const Operands& in, Index index) {
  const int in_a_byte = 8 / o.bits;
  const int64_t low = index[o.axis] % in_a_byte * o.bits;
  index[o.axis] /= in_a_byte;
  return Scalar::from_int(DType::kU8, (in.at(0, index).to_int() >> low) % (1 << o.bits));
}

}  // namespace

Scalar element_of(const op::Quantize& o, const Operands& in, const Index& index, DType dtype) {
  const Scalar steps = apply(ScalarOp::kDiv, in.at(0, index), parameter(o, in, 1, index));
  const Scalar whole = apply(ScalarOp::kRound, {&steps, 1});
  if (in.shapes.size() == 2) return whole.cast(dtype);
  return apply(ScalarOp::kAdd, whole, parameter(o, in, 2, index).cast(whole.dtype())).cast(dtype);
}

Scalar element_of(const op::Dequantize& o, const Operands& in, const Index& index, DType dtype) {
  Scalar x = o.bits == 0 ? in.at(0, index) : field(o, in, index);
  if (in.shapes.size() == 3) {
    const Scalar zero = parameter(o, in, 2, index);
    const bool are_integers =
        is_integer(arithmetic_type(x.dtype())) && is_integer(arithmetic_type(zero.dtype()));
    const DType exact = are_integers ? DType::kI32 : dtype;
    x = apply(ScalarOp::kSub, x.cast(exact), zero.cast(exact));
  }
  return apply(ScalarOp::kMul, x.cast(dtype), parameter(o, in, 1, index).cast(dtype));
}

Scalar element_of(const op::Pack& o, const Operands& in, const Index& index, DType dtype) {
  Index source(o.order.size());
  for (std::size_t i = 0; i < source.size(); ++i) source[o.order[i]] = index[i];
  for (std::size_t i = 0; i < o.tiled.size(); ++i) {
    int64_t& place = source[o.tiled[i]];
    place = place * o.tiles[i] + index[source.size() + i];
    if (place >= in.shapes[0][o.tiled[i]]) return Scalar::from_int(dtype, 0);
  }
  return in.at(0, source);
}

Scalar element_of(const op::Unpack& o, const Operands& in, const Index& index, DType /*dtype*/) {
  Index tile = index;
  for (std::size_t i = 0; i < o.tiled.size(); ++i) tile[o.tiled[i]] /= o.tiles[i];
  Index source;
  for (const int axis : o.order) source.push_back(tile[axis]);
  for (std::size_t i = 0; i < o.tiled.size(); ++i) source.push_back(index[o.tiled[i]] % o.tiles[i]);
  return in.at(0, source);
}

}  // namespace cinter::reference
