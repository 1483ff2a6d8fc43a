#include "loop/legalize.h"

#include <functional>
#include <utility>

#include "base/overloaded.h"
#include "loop/math.h"
#include "loop/mma.h"
#include "loop/narrow.h"

namespace cinter::loop {
namespace {

using enum DType;
using enum ScalarOp;

struct Abilities {
  std::function<bool(const Mma&)> run_mma;
  bool round_to_bf16 = false;
  bool use_doubles = true;
};

Expr integer(DType dtype, int64_t value) { return constant(Scalar::from_int(dtype, value)); }
Expr equal(const Expr& a, const Expr& b) { return apply(kEqual, {a, b}); }
Expr differ(const Expr& a, const Expr& b) { return apply(kNotEqual, {a, b}); }

/// Rounds to the neighbour whose last bit is set, so that rounding again is like rounding once.
Expr round_to_odd(const Expr& wide) {
  const Expr nearest = cast(wide, kF32);
  const Expr back = cast(nearest, kF64);
  const Expr went_outwards = apply(kAbs, {wide}) < apply(kAbs, {back});
  const Expr truncated = bitcast(nearest, kU32) - cast(went_outwards, kU32);
  return bitcast(truncated | cast(differ(back, wide), kU32), kF32);
}

Expr widen(const Expr& x) {
  if (is_narrow(x.dtype())) return decode_narrow(x);
  if (x.dtype() != kBF16 || x.as<Constant>()) return cast(x, arithmetic_type(x.dtype()));
  return bitcast(apply(kShiftLeft, {cast(bitcast(x, kU16), kU32), integer(kU32, 16)}), kF32);
}

Expr convert(const Expr& x, DType dtype, const Abilities& can) {
  if (dtype == arithmetic_type(dtype)) return cast(widen(x), dtype);
  if (is_integer(arithmetic_type(dtype))) {
    Expr whole = cast(widen(x), kI32);
    if (is_float(arithmetic_type(x.dtype()))) {
      whole = apply(kMax, {whole, integer(kI32, Scalar::lowest(dtype).to_int())});
      whole = apply(kMin, {whole, integer(kI32, Scalar::highest(dtype).to_int())});
    }
    return encode_narrow(whole, dtype);
  }
  const Expr single = x.dtype() == kF64 ? round_to_odd(x) : cast(widen(x), kF32);
  if (is_narrow(dtype)) return encode_narrow(single, dtype);
  if (dtype == kF16 || can.round_to_bf16) return cast(single, dtype);
  const auto high_half = [](const Expr& bits) {
    return apply(kShiftRight, {bits, integer(kU32, 16)});
  };
  const Expr bits = bitcast(single, kU32);
  const Expr rounded =
      high_half(bits + integer(kU32, 0x7fff) + (high_half(bits) & integer(kU32, 1)));
  return bitcast(cast(select(differ(single, single), integer(kU32, 0x7fc0), rounded), kU16), kBF16);
}

Expr divide_integers(ScalarOp op, const Expr& a, const Expr& b) {
  const DType dtype = a.dtype();
  const Expr zero = integer(dtype, 0);
  const Expr by_zero = equal(b, zero);
  const Expr negates = is_signed(dtype) ? equal(b, integer(dtype, -1)) : constant(kBool, 0);
  // Dividing by 1 instead leaves the right remainder, 0.
  const Expr result = apply(op, {a, select(by_zero | negates, integer(dtype, 1), b)});
  return op == kRem ? result : select(by_zero, zero, select(negates, -a, result));
}

Expr shift(ScalarOp op, const Expr& x, const Expr& count) {
  const DType dtype = x.dtype();
  const Expr last = integer(dtype, info(dtype).bits - 1);
  const Expr in_range = equal(count & last, count);
  const Expr shifted = apply(op, {x, select(in_range, count, last)});
  return op == kShiftRight && is_signed(dtype) ? shifted
                                               : select(in_range, shifted, integer(dtype, 0));
}

bool has_doubles(const Expr& root) {
  bool has = false;
  visit(root, [&](const Expr& expr) { has |= expr.dtype() == kF64; });
  return has;
}

Expr expand(ScalarOp op, std::vector<Expr> x, const Abilities& can) {
  const DType dtype = x.back().dtype();
  if (op == kSelect) return apply(op, std::move(x));
  if (op == kFmaFtz) return expand(kFma, std::move(x), can);
  if (op == kRelu) return expand(kMax, {x[0], integer(dtype, 0)}, can);
  if (dtype != arithmetic_type(dtype)) {
    for (Expr& operand : x) operand = widen(operand);
    const Expr result = expand(op, std::move(x), can);
    return info(op).compares ? result : convert(result, dtype, can);
  }
  if (!is_float(dtype)) {
    if (op == kDiv || op == kRem) return divide_integers(op, x[0], x[1]);
    if (op == kShiftLeft || op == kShiftRight) return shift(op, x[0], x[1]);
    return apply(op, std::move(x));
  }
  if (dtype == kF32 && !can.use_doubles && !info(op).libm.empty()) {
    const std::vector<Expr> any(x.size(), Expr(kF32, Variable{"x"}));
    if (has_doubles(inline_math(op, any).value_or(call_libm(op, any))))
      return {kF32, Call{std::string(info(op).libm) + "f"}, std::move(x)};
  }
  if (dtype == kF32) {
    if (std::optional<Expr> polynomial = inline_math(op, x)) return *polynomial;
  }
  if (op == kSigmoid) {
    const Expr one = constant(dtype, 1);
    const Expr e = expand(kExp, {-apply(kAbs, {x[0]})}, can);
    return select(x[0] < constant(dtype, 0), e, one) / (one + e);
  }
  return info(op).libm.empty() ? apply(op, std::move(x)) : call_libm(op, std::move(x));
}

Expr legalize(const Expr& root, const Abilities& can) {
  return rewrite(root, [&](const Expr& expr) {
    return match(
        expr.form(), [&](const Apply& e) { return expand(e.op, expr.operands(), can); },
        [&](const Cast&) { return convert(expr.operand(0), expr.dtype(), can); },
        [&](const auto&) { return expr; });
  });
}

void legalize(Block& block, const Abilities& can) {
  for (Stmt& stmt : block) {
    if (const auto* mma = stmt.as<Mma>(); mma && can.run_mma(*mma)) continue;
    match(
        stmt.form, [&](Store& s) { s.value = legalize(s.value, can); },
        [&](Bind& s) { s.value = legalize(s.value, can); }, [](auto&) {});
    for (Block* inner : blocks_in(stmt)) legalize(*inner, can);
  }
}

}  // namespace

Function legalize(Function function, const Target* cpu) {
  legalize(function.body, {[&](const Mma& mma) { return cpu && native_operands(mma, *cpu); }});
  return function;
}

Function legalize(Function kernel, const DeviceInfo& gpu) {
  legalize(kernel.body,
           {[&](const Mma&) { return gpu.capability > 0; }, gpu.capability >= 80, gpu.has_doubles});
  return kernel;
}

}  // namespace cinter::loop
