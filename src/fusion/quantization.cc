#include "fusion/quantization.h"

#include "fusion/contraction.h"

namespace cinter::fusion {
namespace {

using loop::Expr;

/// Where the scale or the zero point of the element at `at` lies, in a tensor of `shape`.
Indices block_of(const auto& o, const Shape& shape, const Indices& at) {
  Indices place(shape.size());
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) place[axis] = floor_div(at[axis], axis == o.axis ? o.block : 1);
  }
  return place;
}

Expr packed_field(const op::Dequantize& o, ValueId bytes, Indices at, const ElementReader& read) {
  const int in_a_byte = 8 / o.bits;
  const Expr low = loop::cast(loop::index_value(mod(at[o.axis], in_a_byte) * o.bits), DType::kI32);
  at[o.axis] = floor_div(at[o.axis], in_a_byte);
  const Expr byte = loop::cast(read(bytes, at), DType::kI32);
  return loop::apply(ScalarOp::kShiftRight, {byte, low}) & ((1 << o.bits) - 1);
}

/// `round(x) + zero`, saturated to `dtype`, where a NaN gives 0. Once `x` is clamped, adding
/// 1.5 * 2^23 rounds it, and leaves the integer in the low bits of the sum.
Expr to_steps(Expr x, const Expr& zero, DType dtype) {
  const auto step = [&](const Scalar& stored) {
    return loop::constant(DType::kF32, stored.to_double()) - loop::cast(zero, DType::kF32);
  };
  const Expr low = step(Scalar::lowest(dtype));
  const Expr high = step(Scalar::highest(dtype));
  if (Scalar::lowest(dtype).to_int() != 0)
    x = select(loop::apply(ScalarOp::kEqual, {x, x}), x, step(Scalar::from_int(dtype, 0)));
  x = select(x > low, x, low);
  x = select(x < high, x, high);
  return loop::cast(loop::bitcast(x + 0x1.8p23, DType::kI32) + loop::cast(zero, DType::kI32),
                    dtype);
}

}  // namespace

bool is_widening_cast(const Program& program, const Node& node) {
  const auto* cast = node.as<op::Cast>();
  return cast && is_float(cast->dtype) &&
         size_of(cast->dtype) > size_of(program.type(node.operands[0]).dtype);
}

bool is_dequantized_on_load(const Program& program, ValueId weights) {
  // Fewer than these fit in the first-level cache as f32. About here, the two ways are within 13%.
  constexpr int64_t kLeastElements = 4096;
  const Node* node = program.producer(weights);
  const Dim size = program.type(weights).size();
  return node && (node->as<op::Dequantize>() || is_widening_cast(program, *node)) &&
         size.is_constant() && size.value() > kLeastElements;
}

bool can_dequantize_on_load(const Program& program, const Node& node, std::size_t operand) {
  if (node.as<op::Gather>()) return operand == 0;
  return kind_of(node.op) == OpKind::kContraction && operand == 1 && is_gemm(program, node);
}

Expr quantized_element(const Program& program, const Node& node, const Indices& at,
                       const ElementReader& read) {
  const op::Quantize& o = *node.as<op::Quantize>();
  const auto parameter = [&](int i) {
    return read(node.operands[i], block_of(o, program.type(node.operands[i]).shape, at));
  };
  Expr steps = read(node.operands[0], at);
  const Expr scale = parameter(1);
  if (const auto* known = scale.as<loop::Constant>(); !known || known->value.to_double() != 1)
    steps = steps / scale;
  const bool has_zero = node.operands.size() == 3;
  if (steps.dtype() == DType::kF32 && size_of(o.dtype) <= 2)
    return to_steps(steps, has_zero ? parameter(2) : loop::constant(DType::kI32, 0), o.dtype);
  steps = loop::apply(ScalarOp::kRound, {steps});
  return loop::cast(has_zero ? steps + loop::cast(parameter(2), steps.dtype()) : steps, o.dtype);
}

Expr dequantized_element(const Program& program, const Node& node, const Indices& at,
                         const ElementReader& read) {
  const op::Dequantize& o = *node.as<op::Dequantize>();
  const auto parameter = [&](int i) {
    return read(node.operands[i], block_of(o, program.type(node.operands[i]).shape, at));
  };
  Expr steps =
      o.bits == 0 ? read(node.operands[0], at) : packed_field(o, node.operands[0], at, read);
  if (node.operands.size() == 3) {
    const Expr zero = parameter(2);
    const bool are_integers =
        is_integer(arithmetic_type(steps.dtype())) && is_integer(arithmetic_type(zero.dtype()));
    const DType exact = are_integers ? DType::kI32 : DType::kF32;
    steps = loop::cast(steps, exact) - loop::cast(zero, exact);
  }
  return loop::cast(steps, DType::kF32) * parameter(1);
}

}  // namespace cinter::fusion
