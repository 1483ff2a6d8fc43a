#include "reference/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "base/error.h"
#include "reference/elements.h"

namespace cinter::reference {
namespace {

using enum ScalarOp;
using std::uint64_t;

template <class T>
bool compare(ScalarOp op, T a, T b) {
  if (op == kEqual) return a == b;
  if (op == kNotEqual) return a != b;
  return op == kLess ? a < b : a <= b;
}

/// A double has more than twice a float's digits, so a sum, product, quotient or root that is
/// rounded to a double and then to a float is the correctly rounded float. An fma is not.
double on_floats(ScalarOp op, DType dtype, double a, double b, double c) {
  if (info(op).function) return info(op).function(a);
  switch (op) {
    case kNeg: return -a;
    case kAbs: return std::abs(a);
    case kRelu: return a < 0 ? 0 : a;
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kRound: return std::nearbyint(a);
    case kSqrt: return std::sqrt(a);
    case kSigmoid: return a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a));
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kRem: return std::fmod(a, b);
    case kPow: return std::pow(a, b);
    case kMin: return a < b || std::isnan(a) ? a : b;
    case kMax: return a > b || std::isnan(a) ? a : b;
    case kFma:
    case kFmaFtz:
      if (dtype == DType::kF64) return std::fma(a, b, c);
      return std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
    default: internal_error("this op takes no floats");
  }
}

/// `T` is the 64-bit integer of the dtype's signedness. The caller keeps the low bits.
template <class T>
uint64_t on_integers(ScalarOp op, int bits, T a, T b) {
  // Unsigned arithmetic wraps, and gives the same bits.
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool negative = std::cmp_less(a, 0);
  const bool by_minus_one = std::cmp_equal(b, -1);
  const bool shifts_out = y >= static_cast<uint64_t>(bits);
  switch (op) {
    case kNeg: return -x;
    case kAbs: return negative ? -x : x;
    case kRelu: return negative ? 0 : x;
    case kNot: return ~x;
    case kAdd: return x + y;
    case kSub: return x - y;
    case kMul: return x * y;
    case kDiv: return b == 0 ? 0 : by_minus_one ? -x : a / b;
    case kRem: return b == 0 || by_minus_one ? 0 : a % b;
    case kMin: return std::min(a, b);
    case kMax: return std::max(a, b);
    case kAnd: return x & y;
    case kOr: return x | y;
    case kXor: return x ^ y;
    case kShiftLeft: return shifts_out ? 0 : x << y;
    case kShiftRight: return shifts_out ? (negative ? ~uint64_t{0} : 0) : a >> y;
    default: internal_error("this op takes no integers");
  }
}

Scalar truth(bool value) { return Scalar::from_int(DType::kBool, value ? 1 : 0); }

}  // namespace

Scalar apply(ScalarOp op, std::span<const Scalar> operands) {
  const Scalar& a = operands.front();
  const Scalar& b = operands[operands.size() / 2];  // The second, where there is one.
  const Scalar& c = operands.back();
  const DType dtype = a.dtype();
  if (op == kSelect) return a.bits() != 0 ? b : c;
  if (info(op).compares) {
    if (is_float(dtype)) return truth(compare(op, a.to_double(), b.to_double()));
    if (is_signed(dtype)) return truth(compare(op, a.to_int(), b.to_int()));
    return truth(compare(op, a.bits(), b.bits()));
  }
  if (is_float(dtype)) {
    const double result = on_floats(op, dtype, a.to_double(), b.to_double(), c.to_double());
    return Scalar::from_double(arithmetic_type(dtype), result).cast(dtype);
  }
  const int bits = info(dtype).bits;
  const uint64_t result = is_signed(dtype) ? on_integers(op, bits, a.to_int(), b.to_int())
                                           : on_integers(op, bits, a.bits(), b.bits());
  if (dtype == DType::kBool) return truth((result & 1) != 0);
  return Scalar::from_int(dtype, static_cast<int64_t>(result));
}

Scalar apply(ScalarOp op, const Scalar& a, const Scalar& b) {
  return reference::apply(op, std::array{a, b});
}

Tensor elementwise(ScalarOp op, std::span<const Tensor> operands) {
  Tensor result(info(op).compares ? DType::kBool : operands.back().dtype(), operands[0].shape());
  std::vector<Scalar> scalars;
  for (int64_t i = 0; i < result.size(); ++i) {
    scalars.clear();
    for (const Tensor& operand : operands) scalars.push_back(element(operand, i));
    put(result, i, reference::apply(op, scalars));
  }
  return result;
}

}  // namespace cinter::reference
