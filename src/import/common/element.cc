#include "import/common/element.h"

#include <algorithm>
#include <cmath>

#include "base/dim_bounds.h"

namespace cinter::importing {
namespace {

using Result = std::optional<Element>;

// ---- Integers and bools ----

/// `a < b` as 1 or 0. As a formula it needs no proof, and where bounds decide it, it is a constant.
Dim is_less(const Dim& a, const Dim& b) {
  if (provably_le(b, a)) return 0;
  return a.is_constant() && b.is_constant() ? 1 : min(max(b - a, 0), 1);
}

Dim differs(const Dim& a, const Dim& b) { return is_less(a, b) + is_less(b, a); }

std::optional<Dim> truncating_div(const Dim& a, const Dim& b) {
  if (b == 0) return 0;
  if (provably_le(0, b)) return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
  return provably_le(b, 0) ? truncating_div(-a, -b) : std::nullopt;
}

std::optional<Dim> on_integers(ScalarOp op, const Dim& a, const Dim& b) {
  switch (op) {
    case ScalarOp::kNeg: return -a;
    case ScalarOp::kAbs: return max(a, -a);
    case ScalarOp::kAdd: return a + b;
    case ScalarOp::kSub: return a - b;
    case ScalarOp::kMul: return a * b;
    case ScalarOp::kDiv: return truncating_div(a, b);
    case ScalarOp::kRem: {
      const std::optional<Dim> quotient = truncating_div(a, b);
      if (!quotient) return std::nullopt;
      return b == 0 ? 0 : a - *quotient * b;
    }
    case ScalarOp::kMin: return min(a, b);
    case ScalarOp::kMax: return max(a, b);
    case ScalarOp::kEqual: return 1 - differs(a, b);
    case ScalarOp::kNotEqual: return differs(a, b);
    case ScalarOp::kLess: return is_less(a, b);
    case ScalarOp::kLessEqual: return 1 - is_less(b, a);
    default: return std::nullopt;
  }
}

std::optional<Dim> on_bools(ScalarOp op, const Dim& a, const Dim& b) {
  switch (op) {
    case ScalarOp::kNot: return 1 - a;
    case ScalarOp::kAnd: return min(a, b);
    case ScalarOp::kOr: return max(a, b);
    case ScalarOp::kXor: return differs(a, b);
    default: return on_integers(op, a, b);
  }
}

void require_within(Builder& builder, const Dim& x, int64_t limit, DType dtype) {
  const std::string what = "a size is too large to pass through " + std::string(name_of(dtype));
  builder.require({x, Guard::Relation::kAtMost, limit, what, ""});
  builder.require({-x, Guard::Relation::kAtMost, limit, what, ""});
}

/// `x` as a value of an integer dtype, where it may wrap.
Result as_integer(Builder& builder, const Dim& x, DType dtype) {
  if (x.is_constant()) return element_of(Scalar::from_int(dtype, x.value()));
  // Some exporters keep every shape in i32.
  if (dtype == DType::kI32) require_within(builder, x, INT32_MAX, dtype);
  if (dtype == DType::kI32 || dtype == DType::kI64) return Element{x};
  return std::nullopt;
}

// ---- Floats ----

double value_of(const Element& x) { return static_cast<double>(x.count.value()) * x.unit; }

/// The denominator is a power of two.
struct Fraction {
  Dim numerator;
  int64_t denominator = 1;
};

std::optional<Fraction> fraction_of(const Element& x) {
  constexpr int64_t kFinest = 256;
  for (int64_t denominator = 1; denominator <= kFinest; denominator *= 2) {
    const double units = x.unit * static_cast<double>(denominator);
    if (units == std::floor(units) && std::abs(units) <= kMaxDim) {
      return Fraction{x.count * static_cast<int64_t>(units), denominator};
    }
  }
  return std::nullopt;
}

std::optional<Fraction> on_fractions(ScalarOp op, const Fraction& a, const Fraction& b) {
  const int64_t common = std::max(a.denominator, b.denominator);
  switch (op) {
    case ScalarOp::kFloor: return Fraction{floor_div(a.numerator, a.denominator)};
    case ScalarOp::kCeil: return Fraction{ceil_div(a.numerator, a.denominator)};
    case ScalarOp::kMul: return Fraction{a.numerator * b.numerator, a.denominator * b.denominator};
    case ScalarOp::kNeg:
    case ScalarOp::kAdd:
    case ScalarOp::kSub:
    case ScalarOp::kMin:
    case ScalarOp::kMax:
      return Fraction{on_integers(op, a.numerator * (common / a.denominator),
                                  b.numerator * (common / b.denominator))
                          .value(),
                      common};
    default: return std::nullopt;
  }
}

/// `x` as a value of a float dtype, whose significand must hold the numerator.
Result as_float(Builder& builder, const Fraction& x, DType dtype) {
  const double unit = 1 / static_cast<double>(x.denominator);
  if (x.numerator.is_constant()) {
    return element_of(Scalar::from_double(dtype, value_of({x.numerator, unit})));
  }
  if (dtype != arithmetic_type(dtype)) return std::nullopt;
  require_within(builder, x.numerator, int64_t{1} << (dtype == DType::kF32 ? 24 : 53), dtype);
  return Element{x.numerator, unit};
}

Result on_floats(Builder& builder, ScalarOp op, DType dtype, const Element& a, const Element& b) {
  if (a.count.is_constant() && b.count.is_constant()) return std::nullopt;  // For the interpreter.
  // Only a power of two has an exact reciprocal.
  if (int exponent = 0; op == ScalarOp::kDiv && b.count.is_constant() &&
                        std::abs(std::frexp(value_of(b), &exponent)) == 0.5) {
    return on_floats(builder, ScalarOp::kMul, dtype, a, {1, 1 / value_of(b)});
  }
  const std::optional<Fraction> x = fraction_of(a);
  const std::optional<Fraction> y = fraction_of(b);
  const std::optional<Fraction> result = x && y ? on_fractions(op, *x, *y) : std::nullopt;
  return result ? as_float(builder, *result, dtype) : std::nullopt;
}

}  // namespace

Result element_of(const Scalar& value) {
  if (is_float(value.dtype())) return Element{1, value.to_double()};
  if (is_unsigned(value.dtype()) && value.to_int() < 0) return std::nullopt;
  return Element{value.to_int()};
}

Scalar scalar_of(const Element& x, DType dtype) {
  return is_float(dtype) ? Scalar::from_double(dtype, value_of(x))
                         : Scalar::from_int(dtype, x.count.value());
}

Result compute(Builder& builder, ScalarOp op, DType dtype, std::span<const Element> operands) {
  if (op == ScalarOp::kSelect) {
    const Dim& test = operands[0].count;
    if (test.is_constant()) return operands[test == 0 ? 2 : 1];
    if (is_float(dtype)) return std::nullopt;
    return Element{test * operands[1].count + (1 - test) * operands[2].count};
  }
  const Element& a = operands.front();
  const Element& b = operands.back();
  if (is_float(dtype)) return on_floats(builder, op, dtype, a, b);
  const bool logical = dtype == DType::kBool;
  const std::optional<Dim> result = (logical ? on_bools : on_integers)(op, a.count, b.count);
  if (!result) return std::nullopt;
  return logical || info(op).compares ? Element{*result} : as_integer(builder, *result, dtype);
}

Result convert(Builder& builder, const Element& x, DType from, DType to) {
  if (x.count.is_constant()) return element_of(scalar_of(x, from).cast(to));
  const std::optional<Fraction> exact = fraction_of(x);
  if (!exact) return std::nullopt;
  if (is_float(to)) return as_float(builder, *exact, to);
  if (to == DType::kBool) return Element{differs(exact->numerator, 0)};
  if (!is_float(from)) return as_integer(builder, x.count, to);
  return as_integer(builder, truncating_div(exact->numerator, exact->denominator).value(), to);
}

}  // namespace cinter::importing
