#include "ops/math.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "base/tensor.h"
#include "ops/ops.h"

namespace cinter::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Evaluates `formula` in the arithmetic dtype, so that its constants are not rounded to 16 bits.
template <class Formula>
Value widely(Value x, Formula formula) {
  return implicit_cast(formula(widen(x)), x.dtype());
}

Value ones_like(Value x) { return broadcast_to(scalar_like(x, 1), x.shape()); }

Value repeated_product(Value x, std::uint64_t count) {
  if (count <= 1) return count == 0 ? ones_like(x) : x;
  const Value half = repeated_product(x, count / 2);
  return count % 2 == 0 ? half * half : half * half * x;
}

/// pow(x, 0.5) differs from sqrt(x) in giving +0 for -0, and infinity for its negative.
Value half_power(Value x) { return where(equal(x, -kInfinity), kInfinity, abs(sqrt(x))); }

/// Nothing for an exponent that has no cheap form. Longer products would lose accuracy.
Value float_power_without_pow(Value x, double exponent) {
  if (exponent == 0.5) return half_power(x);
  if (exponent == -0.5) return 1 / half_power(x);
  if (exponent == -1) return 1 / x;
  const bool small = exponent >= 0 && exponent <= 4 && exponent == std::floor(exponent);
  return small ? repeated_product(x, static_cast<std::uint64_t>(exponent)) : Value();
}

/// Squares and multiplies, once for each bit of the exponent.
Value integer_power(Value x, Value exponent) {
  Value result = scalar_like(x, 1);
  Value square = x;
  for (int bit = 0; bit < info(exponent.dtype()).bits - (is_signed(exponent.dtype()) ? 1 : 0);
       ++bit) {
    if (bit > 0) square = square * square;
    const Value mask = scalar_like(exponent, std::ldexp(1, bit));
    result = where(not_equal(exponent & mask, 0), result * square, result);
  }
  // Only 1 and -1 have integer reciprocals, and for them the lowest bit has fixed the sign.
  return where(less(exponent, 0) & not_equal(abs(x), 1), 0, result);
}

}  // namespace

std::optional<Scalar> uniform_value(Value x) {
  std::vector<DType> casts;
  for (; x.from<op::Cast>() || x.from<op::Reshape>() || x.from<op::Broadcast>(); x = x.operand(0)) {
    casts.push_back(x.dtype());
  }
  const auto* constant = x.from<op::Constant>();
  if (constant == nullptr || constant->value.size() != 1) return std::nullopt;
  Scalar value = element(constant->value, 0);
  for (; !casts.empty(); casts.pop_back()) value = value.cast(casts.back());
  return value;
}

Value is_inf(Value x) { return equal(abs(x), kInfinity); }

Value isclose(Value a, Value b, double rtol, double atol, bool equal_nan) {
  if (is_narrow(a.dtype())) return equal(bitcast(a, DType::kU8), bitcast(b, DType::kU8));
  const Value same = equal(a, b);
  if (!is_float(a.dtype())) return same;
  const Value gap = abs(widen(a) - widen(b));
  const Value close = same | (less_equal(gap, abs(widen(b)) * rtol + atol) & less(gap, kInfinity));
  return equal_nan ? close | (is_nan(a) & is_nan(b)) : close;
}

Value assert_true(Value condition, std::string message, bool only_warning) {
  return condition.builder().emit(op::AssertTrue{std::move(message), only_warning}, {condition});
}

Value sign(Value x) { return where(greater(x, 0), 1, where(less(x, 0), -1, x)); }

Value clip(Value x, Value low, Value high) {
  if (low) x = maximum(x, low);
  return high ? minimum(x, high) : x;
}

Value clip(Value x, double low, double high) { return minimum(maximum(x, low), high); }

Value floored_mod(Value a, Value b) {
  const Value rest = apply(ScalarOp::kRem, {a, b});
  if (is_unsigned(a.dtype())) return rest;
  const Value opposed = (less(rest, 0) & greater(b, 0)) | (greater(rest, 0) & less(b, 0));
  const Value result = where(opposed, rest + b, rest);
  if (!is_float(a.dtype())) return result;
  return where(equal(rest, 0), where(less(b, 0), -0.0, scalar_like(a, 0)), result);
}

Value pow(Value base, Value exponent) {
  const DType dtype = base.dtype();
  if (const std::optional<Scalar> constant = uniform_value(exponent)) {
    const Value x = widen(broadcast_to(base, broadcast_shapes(base.shape(), exponent.shape())));
    const int64_t whole = constant->to_int();
    if (is_float(dtype)) {
      if (const Value y = float_power_without_pow(x, constant->to_double()))
        return implicit_cast(y, dtype);
    } else if (whole >= 0 && constant->to_double() == static_cast<double>(whole)) {
      return repeated_product(x, whole);
    }
  }
  if (is_integer(dtype) && is_integer(exponent.dtype())) return integer_power(base, exponent);
  // Of mixed dtypes neither need hold the other, and an exponent that rounds may lose its parity.
  const DType common = dtype == exponent.dtype() ? dtype : DType::kF64;
  return implicit_cast(apply(ScalarOp::kPow, {cast(base, common), cast(exponent, common)}), dtype);
}

Value relu(Value x) { return apply(ScalarOp::kRelu, {x}); }

Value leaky_relu(Value x, Value slope) { return where(less(x, 0), x * slope, x); }

Value elu(Value x, double alpha) {
  return widely(x, [&](Value x) { return where(less(x, 0), alpha * expm1(x), x); });
}

Value celu(Value x, double alpha) {
  return widely(x, [&](Value x) { return where(less(x, 0), alpha * expm1(x / alpha), x); });
}

Value gelu(Value x) {
  return widely(x, [](Value x) { return 0.5 * x * (1 + erf(x * std::sqrt(0.5))); });
}

Value gelu_tanh(Value x) {
  return widely(x, [](Value x) {
    return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * (x * x * x))));
  });
}

Value silu(Value x, double sharpness) {
  return widely(x, [&](Value x) { return x * sigmoid(sharpness == 1 ? x : sharpness * x); });
}

Value hard_sigmoid(Value x, double slope, double offset) {
  return widely(x, [&](Value x) { return clip(slope * x + offset, 0, 1); });
}

Value hard_swish(Value x) {
  return widely(x, [](Value x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); });
}

Value softplus(Value x) {
  // log(1 + exp(x)), in a form whose exp can't overflow.
  return widely(x, [](Value x) { return relu(x) + log1p(exp(-abs(x))); });
}

Value softsign(Value x) {
  return widely(x, [](Value x) { return x / (1 + abs(x)); });
}

Value mish(Value x) {
  return widely(x, [](Value x) { return x * tanh(softplus(x)); });
}

Value log_to_base(Value x, double base) {
  const Value y = cast(log(cast(x, DType::kF64)) / std::log(base), arithmetic_type(x.dtype()));
  return implicit_cast(y, x.dtype());
}

Value floor_divide(Value x, Value y) {
  const Value rest = apply(ScalarOp::kRem, {x, y});
  const Value rounded_up =
      cast(not_equal(rest, 0) & not_equal(less(rest, 0), less(y, 0)), x.dtype());
  if (!is_float(x.dtype())) return x / y - rounded_up;
  return where(equal(y, 0), x / y, apply(ScalarOp::kRound, {(x - rest) / y}) - rounded_up);
}

}  // namespace cinter::ops
