// Vectorisable f32 math, with no calls on the usual path. Most functions reduce the argument to a
// small range, evaluate a fitted polynomial there, and undo the reduction. For example, exp(x) is
// 2^n * p(r), where n = round(x / ln 2) and r = x - n ln 2.
//
// Each function trades accuracy for instructions up to a bound of 4 ULP. The bound holds for
// exactly these roundings: after reordering any two operations, run the sweep in docs/math.md.

#include "loop/math.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>
#include <utility>

#include "loop/math_coefficients.h"

namespace cinter::loop {
namespace {

using enum DType;
using enum ScalarOp;
using std::numbers::inv_pi;
using std::numbers::ln2;
using std::numbers::log2e;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;

Expr real(double value) { return constant(kF32, value); }
Expr integer(int64_t value) { return constant(Scalar::from_int(kI32, value)); }
Expr bits_of(const Expr& x) { return bitcast(x, kI32); }
Expr from_bits(const Expr& bits) { return bitcast(bits, kF32); }

Expr fma(const Expr& a, const Expr& b, const Expr& c) { return apply(kFma, {a, b, c}); }
Expr abs(const Expr& x) { return apply(kAbs, {x}); }
Expr sqrt(const Expr& x) { return apply(kSqrt, {x}); }
Expr at_least(const Expr& x, double lo) { return apply(kMax, {x, real(lo)}); }
Expr clamp(const Expr& x, double lo, double hi) { return apply(kMin, {at_least(x, lo), real(hi)}); }

Expr polynomial(const Expr& x, std::span<const float> coefficients, double scale = 1) {
  Expr first = real(coefficients.front() * scale);
  if (coefficients.size() == 1) return first;
  return fma(polynomial(x, coefficients.subspan(1), scale), x, first);
}

// ---- Argument reduction ----

/// An integer `n`, both as a float and in the low mantissa bits of another float.
struct Whole {
  Expr value;
  Expr bits;

  /// The float whose exponent field is the low bits.
  [[nodiscard]] Expr as_exponent() const {
    return from_bits(apply(kShiftLeft, {bits, integer(kFractionBits)}));
  }
  /// The sign bit where `n` is odd.
  [[nodiscard]] Expr parity() const { return apply(kShiftLeft, {bits, integer(31)}); }
};

/// Rounds `x * factor`, which must be below 2^22, and adds `bias` to the low bits. Floats from 2^23
/// to 2^24 are one apart, so a sum in that range does the rounding.
Whole nearest(const Expr& x, double factor, int bias = 0) {
  const Expr magic = real(0x1.8p23 + bias);
  const Expr sum = fma(x, real(factor), magic);
  return {sum - magic, bits_of(sum)};
}

/// Cody-Waite reduction: `x - n * scale * sum(parts)`. The leading digits cancel exactly, and the
/// later parts supply further digits.
Expr remainder(Expr x, const Expr& n, std::span<const float> parts, double scale = 1) {
  for (const float part : parts) x = fma(n, real(-part * scale), x);
  return x;
}

Expr flip_sign(const Expr& x, const Expr& sign_bit) { return from_bits(bits_of(x) ^ sign_bit); }

/// For a `y` that is not negative, unless `x` is.
Expr with_sign_of(const Expr& x, const Expr& y) {
  return from_bits(bits_of(y) | (bits_of(x) & integer(INT32_MIN)));
}

// ---- The exponential family ----

/// exp(x) = 2^n exp(r). `power` is 2^n times `kLift`, which keeps it normal where the result is
/// subnormal. At `kVanishes` its exponent field is 0, so -inf comes out as 0 with no test for it.
struct Exponential {
  static constexpr int kLiftBits = 24;
  static constexpr double kLift = 1 << kLiftBits;
  static constexpr double kVanishes = -104.5;

  explicit Exponential(const Expr& x) {
    const Whole n = nearest(x, log2e, kExponentBias + kLiftBits);
    r = remainder(x, n.value, fitted::kLn2);
    power = n.as_exponent();
  }

  Expr r;
  Expr power;
};

Expr exp(const Expr& x) {
  const Expr bounded = at_least(x, Exponential::kVanishes);
  const Exponential e(bounded);
  const Expr p = polynomial(e.r, fitted::kExp, 1 / Exponential::kLift);
  // Near the top, the lifted power overflows its field, and must be brought down again.
  const Expr lowered = from_bits(bits_of(e.power) - integer(32 << kFractionBits));
  const Expr large = select(real(89) < bounded, real(kInfinity), p * lowered * real(0x1p32));
  return choose(real(71) < bounded, large, p * e.power, /*rarely=*/true);
}

/// 2^n (exp(r) - 1) + (2^n - 1), where a Taylor series gives exp(r) - 1 with no cancellation.
Expr expm1(const Expr& x) {
  constexpr std::array kSeries = {1 / 2.F, 1 / 6.F, 1 / 24.F, 1 / 120.F, 1 / 720.F, 1 / 5040.F};
  const Expr bounded = at_least(x, -20);
  const Whole n = nearest(bounded, log2e, kExponentBias);
  const Expr r = remainder(bounded, n.value, fitted::kLn2);
  const Expr power = n.as_exponent();
  const Expr usual = fma(power, fma(r * r, polynomial(r, kSeries), r), power - real(1));
  return choose(real(64) < x, exp(x), with_sign_of(x, usual), /*rarely=*/true);
}

/// 1 / (1 + exp(-x)) as 2^n / (2^n + exp(-r)), which needs no test of the sign and can't overflow.
Expr sigmoid(const Expr& x) {
  const Exponential e(clamp(x, Exponential::kVanishes, 20));
  return e.power / (e.power + polynomial(-e.r, fitted::kExp, Exponential::kLift));
}

/// With x = a + r and exp(2a) = 2^n, tanh(a) is (2^n - 1) / (2^n + 1), and the rule for the tanh of
/// a sum does the rest.
Expr tanh(const Expr& x) {
  const Expr bounded = clamp(x, -10, 10);
  const Whole n = nearest(bounded, 2 * log2e, kExponentBias);
  // One part of ln(2) is enough, since tanh flattens faster than the error grows.
  const Expr r = fma(n.value, real(-ln2 / 2), bounded);
  const Expr t = r * polynomial(r * r, fitted::kTanh);
  const Expr power = n.as_exponent();
  const Expr sum = power + real(1);
  const Expr difference = -(real(1) - power);  // -0 where n is 0, which keeps the sign of a zero.
  return fma(sum, t, difference) / fma(difference, t, sum);
}

/// 2g / (1 + g^2), for a rational function g = a / b. That map is flat at g = 1, so the rounding
/// errors of the polynomials fade where erf nears 1. Fitting erf itself leaves 6 ULP there.
Expr erf(const Expr& x) {
  constexpr double kSaturates = 3.92;
  const Expr bounded = clamp(x, -kSaturates, kSaturates);
  const Expr square = bounded * bounded;
  const Expr a = bounded * polynomial(square, fitted::kErfAbove);
  const Expr b = polynomial(square, fitted::kErfBelow);
  return (a + a) * b / fma(b, b, a * a);
}

// ---- The logarithm ----

/// The n of a positive normal x = 2^n (1 + f), with 1 + f within sqrt(2) of 1. It stays up in the
/// exponent field, and the constant that it multiplies makes up for that.
Expr binade_of(const Expr& x) {
  return (bits_of(x) - bits_of(real(std::numbers::sqrt2 / 2))) & integer(-(1 << kFractionBits));
}

Expr log_of_parts(const Expr& binade, const Expr& f) {
  const Expr linear = fma(binade, real(ln2 / (1 << kFractionBits)), f);
  return fma(f * f, polynomial(f, fitted::kLog), linear);
}

/// log(x / 2^lift_bits), for a positive normal x.
Expr log_of_normal(const Expr& x, int lift_bits = 0) {
  const Expr n = binade_of(x);
  Expr scaled = cast(n, kF32);
  if (lift_bits != 0) scaled = scaled - real(lift_bits << kFractionBits);
  return log_of_parts(scaled, from_bits(bits_of(x) - n) - real(1));
}

Expr log(const Expr& x) {
  constexpr int kLeastNormal = 1 << kFractionBits;
  constexpr int kLiftBits = 24;
  // Adding 1 to the exponent field wraps infinity and NaN round to negative integers, so one
  // comparison catches them, along with zeros, subnormals and negative values.
  const Expr unusual = bits_of(x) + integer(kLeastNormal) < integer(2 * kLeastNormal);
  const Expr subnormal = log_of_normal(x * real(1 << kLiftBits), kLiftBits);
  const Expr if_positive = select(x < real(kInfinity), subnormal, x);
  const Expr otherwise = select(apply(kEqual, {x, real(0)}), real(-kInfinity),
                                real(std::numeric_limits<double>::quiet_NaN()));
  return choose(unusual, select(real(0) < x, if_positive, otherwise), log_of_normal(x),
                /*rarely=*/true);
}

/// The sum 1 + x only picks n. Then f is x / 2^n + (1 / 2^n - 1), which keeps a small x whole.
Expr log1p(const Expr& x) {
  const Expr sum = x + real(1);
  const Expr n = binade_of(sum);
  const Expr scale = from_bits(bits_of(real(1)) - n);
  const Expr usual = log_of_parts(cast(n, kF32), fma(x, scale, scale - real(1)));
  const Expr is_usual = (real(-1) < x) & (x < real(0x1p64));
  return choose(apply(kNot, {is_usual}), log(sum), with_sign_of(x, usual), /*rarely=*/true);
}

/// exp(y log x), where that is a normal number. It is found in f64 and rounded once, so a power
/// that f32 can hold, such as 3^2, is exact. log(m) is 2 atanh((m - 1) / (m + 1)), and both that
/// and exp are Taylor series.
Expr pow(const Expr& x, const Expr& y) {
  const auto wide = [](double value) { return constant(kF64, value); };
  const Expr n = binade_of(x);
  const Expr m = cast(from_bits(bits_of(x) - n), kF64);
  const Expr s = (m - wide(1)) / (m + wide(1));
  const Expr square = s * s;
  Expr series = wide(2.0 / 13);
  for (int odd = 11; odd > 0; odd -= 2) series = fma(series, square, wide(2.0 / odd));
  const Expr exponent =
      fma(cast(n, kF64), wide(ln2 / (1 << kFractionBits)), s * series) * cast(y, kF64);

  const Expr magic = wide(0x1.8p52 + 1023);
  const Expr whole = fma(exponent, wide(log2e), magic);
  const Expr r = fma(whole - magic, wide(-ln2), exponent);
  constexpr int kDegree = 9;
  double coefficient = 1 / std::tgamma(kDegree + 1);
  Expr rest = wide(coefficient);
  for (int k = kDegree; k > 0; --k) rest = fma(rest, r, wide(coefficient *= k));
  const Expr power = apply(kShiftLeft, {bitcast(whole, kI64), constant(kI64, 52)});
  const Expr usual = cast(rest * bitcast(power, kF64), kF32);
  const Expr is_usual =
      (real(0x1p-126) < x) & (x < real(kInfinity)) & (abs(cast(exponent, kF32)) < real(87));
  return choose(apply(kNot, {is_usual}), call_libm(kPow, {x, y}), usual, /*rarely=*/true);
}

// ---- The remainder ----

/// fmod, exactly. While the quotient is below 2^28, an f64 neither rounds it up to a whole number
/// nor rounds its product with y.
Expr fmod(const Expr& x, const Expr& y) {
  const Expr a = cast(abs(x), kF64);
  const Expr b = cast(abs(y), kF64);
  const Expr quotient = a / b;
  const Expr rest = cast(a - apply(kFloor, {quotient}) * b, kF32);
  const Expr is_usual = (quotient < constant(kF64, 0x1p28)) & (abs(y) < real(kInfinity));
  return choose(apply(kNot, {is_usual}), call_libm(kRem, {x, y}), with_sign_of(x, rest),
                /*rarely=*/true);
}

// ---- Trigonometry ----

Expr sine_near_zero(const Expr& r) { return r * polynomial(r * r, fitted::kSin); }

/// sin(n pi + r) = (-1)^n sin(r).
Expr sin(const Expr& x) {
  const Whole n = nearest(x, inv_pi);
  return flip_sign(sine_near_zero(remainder(x, n.value, fitted::kPi)), n.parity());
}

/// cos((n + 1/2) pi + r) = (-1)^n sin(-r).
Expr cos(const Expr& x) {
  // Just below 2^23 floats hold halves, so one sum takes off the half and rounds.
  const Expr magic = real(0x1p23 - 0.5);
  const Expr magnitude = abs(x);
  const Expr sum = at_least(fma(magnitude, real(inv_pi), magic), 0x1p23);
  const Whole n{sum - magic, bits_of(sum)};
  return flip_sign(sine_near_zero(remainder(-magnitude, n.value, fitted::kPi, -1)), n.parity());
}

/// tan(n pi/2 + r) is tan(r) for an even n, and -1 / tan(r) for an odd one. With tan(r) as a ratio,
/// one division serves both.
Expr tan(const Expr& x) {
  const Whole n = nearest(x, 2 * inv_pi);
  const Expr r = remainder(x, n.value, fitted::kPi, 0.5);
  const Expr square = r * r;
  const Expr above = r * polynomial(square, fitted::kTanAbove);
  const Expr below = polynomial(square, fitted::kTanBelow);
  const Expr odd = n.parity() < integer(0);
  return flip_sign(select(odd, below, above) / select(odd, above, below), n.parity());
}

/// Beyond 1, atan(x) = pi/2 - atan(1 / x).
Expr atan(const Expr& x) {
  const Expr magnitude = abs(x);
  const Expr t = apply(kMin, {magnitude, real(1)}) / at_least(magnitude, 1);
  const Expr near = t * polynomial(t * t, fitted::kAtan);
  const Expr angle = select(real(1) < magnitude, real(std::numbers::pi / 2) - near, near);
  return with_sign_of(x, angle);
}

Expr asin(const Expr& x) { return atan(x / sqrt(fma(-x, x, real(1)))); }
Expr acos(const Expr& x) { return real(2) * atan(sqrt((real(1) - x) / (real(1) + x))); }

// ---- Hyperbolic functions, in forms that do not cancel near their zeros ----

Expr sinh(const Expr& x) {
  const Expr t = expm1(abs(x));
  return with_sign_of(x, real(0.5) * (t + t / (t + real(1))));
}

Expr cosh(const Expr& x) {
  const Expr e = exp(abs(x));
  return fma(real(0.5), e, real(0.5) / e);
}

Expr asinh(const Expr& x) {
  const Expr a = abs(x);
  return with_sign_of(x, log1p(fma(a, a / (real(1) + sqrt(fma(a, a, real(1)))), a)));
}

Expr acosh(const Expr& x) {
  const Expr t = at_least(x, 0) - real(1);
  return log1p(t + sqrt(fma(t, t, t + t)));
}

Expr atanh(const Expr& x) {
  const Expr a = abs(x);
  return with_sign_of(x, real(0.5) * log1p(fma(a + a, a / (real(1) - a), a + a)));
}

/// Three floats hold too few digits of pi to reduce a huge argument, and the hyperbolic functions'
/// terms overflow before their results do.
Expr up_to(double limit, ScalarOp op, const Expr& x, const Expr& usual) {
  return choose(real(limit) < abs(x), call_libm(op, {x}), usual, /*rarely=*/true);
}

}  // namespace

std::optional<Expr> inline_math(ScalarOp op, const std::vector<Expr>& operands) {
  const Expr& x = operands.front();
  if (op == kPow) return pow(x, operands.back());
  if (op == kRem) return fmod(x, operands.back());
  if (op == kAtan) return atan(x);
  if (op == kExp) return exp(x);
  if (op == kLog) return log(x);
  if (op == kExpm1) return expm1(x);
  if (op == kLog1p) return log1p(x);
  if (op == kTanh) return tanh(x);
  if (op == kErf) return erf(x);
  if (op == kSigmoid) return sigmoid(x);
  if (op == kSin) return up_to(0x1p20, op, x, sin(x));
  if (op == kCos) return up_to(0x1p20, op, x, cos(x));
  if (op == kTan) return up_to(0x1p20, op, x, tan(x));
  if (op == kAsin) return asin(x);
  if (op == kAcos) return acos(x);
  if (op == kSinh) return up_to(88, op, x, sinh(x));
  if (op == kCosh) return up_to(88, op, x, cosh(x));
  if (op == kAsinh) return up_to(0x1p60, op, x, asinh(x));
  if (op == kAcosh) return up_to(0x1p60, op, x, acosh(x));
  if (op == kAtanh) return up_to(1, op, x, atanh(x));
  return std::nullopt;
}

Expr exp_of_nonpositive(const Expr& x) {
  constexpr double kVanishes = -88;  // The exponent field is then 0.
  const Expr bounded = at_least(x, kVanishes);
  const Whole n = nearest(bounded, log2e, kExponentBias);
  // The nearest float to ln(2) is off by 2e-9, which costs a result of 2^-30 one more ULP.
  return polynomial(fma(n.value, real(-ln2), bounded), fitted::kExp) * n.as_exponent();
}

Expr call_libm(ScalarOp op, std::vector<Expr> operands) {
  const DType dtype = operands.front().dtype();
  for (Expr& operand : operands) operand = cast(operand, kF64);
  return cast(Expr(kF64, Call{std::string(info(op).libm)}, std::move(operands)), dtype);
}

}  // namespace cinter::loop
