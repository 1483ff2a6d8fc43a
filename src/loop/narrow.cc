#include "loop/narrow.h"

#include <cmath>

#include "base/narrow.h"

namespace cinter::loop {
namespace {

using enum DType;
using enum ScalarOp;
using Kind = NarrowFormat::Kind;

constexpr int kFractionBits = 23;
constexpr int kBias = 127;
constexpr int kInfinityBits = 0x7f800000;
constexpr int kNanBits = 0x7fc00000;

Expr word(int64_t value) { return constant(Scalar::from_int(kI32, value)); }
Expr left(const Expr& x, int count) { return apply(kShiftLeft, {x, word(count)}); }
Expr right(const Expr& x, int count) { return apply(kShiftRight, {x, word(count)}); }
Expr is(const Expr& x, int64_t value) { return apply(kEqual, {x, word(value)}); }

/// The step between subnormal values.
double least_step(const NarrowFormat& f) { return std::ldexp(1, 1 - f.bias - f.fraction_bits); }
/// The difference of exponent biases. Adding it to a normal value's code gives an f32's leading
/// bits.
Expr rebias(const NarrowFormat& f) { return word((kBias - f.bias) << f.fraction_bits); }

Expr bits_of_float(const NarrowFormat& f, const Expr& code) {
  if (f.kind == Kind::kPower) {
    const Expr power = apply(kMax, {left(code, kFractionBits), word(1 << (kFractionBits - 1))});
    return select(is(code, f.nan()), word(kNanBits), power);
  }
  const Expr magnitude = code & word(f.sign_bit() - 1);
  Expr bits = select(magnitude < word(1 << f.fraction_bits),
                     bitcast(cast(magnitude, kF32) * constant(kF32, least_step(f)), kI32),
                     left(magnitude + rebias(f), kFractionBits - f.fraction_bits));
  bits = select(word(f.greatest()) < magnitude, word(kNanBits), bits);
  if (f.kind == Kind::kIeee) bits = select(is(magnitude, f.overflow()), word(kInfinityBits), bits);
  bits = bits | left(code & word(f.sign_bit()), 32 - f.bits);
  return f.kind == Kind::kOneZero ? select(is(code, f.nan()), word(kNanBits), bits) : bits;
}

Expr code_of_float(const NarrowFormat& f, const Expr& x) {
  const Expr bits = bitcast(x, kI32) & word(INT32_MAX);
  if (f.kind == Kind::kPower) return right(bits, kFractionBits);
  const int dropped = kFractionBits - f.fraction_bits;
  const Expr half = word((1 << (dropped - 1)) - 1) + (right(bits, dropped) & word(1));
  const Expr steps = apply(kRound, {bitcast(bits, kF32) * constant(kF32, 1 / least_step(f))});
  Expr code = select(bits < word((kBias + 1 - f.bias) << kFractionBits), cast(steps, kI32),
                     right(bits + half, dropped) - rebias(f));
  code = select(word(kInfinityBits) < bits, word(f.nan()), apply(kMin, {code, word(f.overflow())}));
  const Expr with_sign = code | (right(bitcast(x, kI32), 31) & word(f.sign_bit()));
  return f.kind == Kind::kOneZero ? select(is(code, 0), code, with_sign) : with_sign;
}

}  // namespace

Expr decode_narrow(const Expr& x) {
  const NarrowFormat f = narrow_format(x.dtype());
  const Expr code = cast(bitcast(x, kU8), kI32) & word(f.mask());
  if (f.kind == Kind::kUnsigned) return cast(code, kU8);
  if (f.kind == Kind::kSigned) return cast(right(left(code, 32 - f.bits), 32 - f.bits), kI8);
  return bitcast(bits_of_float(f, code), kF32);
}

Expr encode_narrow(const Expr& x, DType dtype) {
  const NarrowFormat f = narrow_format(dtype);
  const Expr code = f.is_integer() ? cast(x, kI32) & word(f.mask()) : code_of_float(f, x);
  return bitcast(cast(code, kU8), dtype);
}

}  // namespace cinter::loop
