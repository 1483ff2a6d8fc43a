#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/dtype.h"
#include "cinter/scalar.h"

namespace cinter {

struct ScalarOpInfo {
  /// The dtypes that an op takes. `kBits` is bool and the integers.
  enum Domain : std::uint8_t { kAny, kNumbers, kFloats, kIntegers, kBits };

  ScalarOp op;
  std::string_view name;
  int arity;
  Domain domain;
  int cost;                              ///< Roughly, vector instructions.
  std::string_view libm;                 ///< The C function for doubles, where there is one.
  bool compares = false;                 ///< The result is a bool.
  double (*function)(double) = nullptr;  ///< That C function, where it has one operand.
};

/// The row of an op that means what a function of <math.h> does. The interpreter, the back ends,
/// Python's `ops` and `te`, and the importers of PyTorch and Paddle need nothing but this row.
constexpr ScalarOpInfo from_libm(ScalarOp op, std::string_view name, double (*function)(double),
                                 int cost) {
  return {op, name, 1, ScalarOpInfo::kFloats, cost, name, false, function};
}

/// In the order of `ScalarOp`.
inline constexpr auto kScalarOps = std::to_array<ScalarOpInfo>({
    {ScalarOp::kNeg, "neg", 1, ScalarOpInfo::kNumbers, 1, ""},
    {ScalarOp::kAbs, "abs", 1, ScalarOpInfo::kNumbers, 1, ""},
    {ScalarOp::kRelu, "relu", 1, ScalarOpInfo::kNumbers, 1, ""},
    {ScalarOp::kNot, "not", 1, ScalarOpInfo::kBits, 1, ""},
    {ScalarOp::kFloor, "floor", 1, ScalarOpInfo::kFloats, 1, ""},
    {ScalarOp::kCeil, "ceil", 1, ScalarOpInfo::kFloats, 1, ""},
    {ScalarOp::kRound, "round", 1, ScalarOpInfo::kFloats, 1, ""},
    {ScalarOp::kSqrt, "sqrt", 1, ScalarOpInfo::kFloats, 10, ""},
    from_libm(ScalarOp::kExp, "exp", ::exp, 14),
    from_libm(ScalarOp::kLog, "log", ::log, 17),
    from_libm(ScalarOp::kTanh, "tanh", ::tanh, 21),
    from_libm(ScalarOp::kErf, "erf", ::erf, 22),
    {ScalarOp::kSigmoid, "sigmoid", 1, ScalarOpInfo::kFloats, 20, ""},
    from_libm(ScalarOp::kSin, "sin", ::sin, 16),
    from_libm(ScalarOp::kCos, "cos", ::cos, 17),
    from_libm(ScalarOp::kTan, "tan", ::tan, 25),
    from_libm(ScalarOp::kExpm1, "expm1", ::expm1, 17),
    from_libm(ScalarOp::kLog1p, "log1p", ::log1p, 21),
    from_libm(ScalarOp::kAsin, "asin", ::asin, 38),
    from_libm(ScalarOp::kAcos, "acos", ::acos, 40),
    from_libm(ScalarOp::kAtan, "atan", ::atan, 20),
    from_libm(ScalarOp::kSinh, "sinh", ::sinh, 30),
    from_libm(ScalarOp::kCosh, "cosh", ::cosh, 24),
    from_libm(ScalarOp::kAsinh, "asinh", ::asinh, 45),
    from_libm(ScalarOp::kAcosh, "acosh", ::acosh, 36),
    from_libm(ScalarOp::kAtanh, "atanh", ::atanh, 35),
    {ScalarOp::kAdd, "add", 2, ScalarOpInfo::kNumbers, 1, ""},
    {ScalarOp::kSub, "sub", 2, ScalarOpInfo::kNumbers, 1, ""},
    {ScalarOp::kMul, "mul", 2, ScalarOpInfo::kNumbers, 1, ""},
    {ScalarOp::kDiv, "div", 2, ScalarOpInfo::kNumbers, 7, ""},
    {ScalarOp::kRem, "rem", 2, ScalarOpInfo::kNumbers, 200, "fmod"},
    {ScalarOp::kPow, "pow", 2, ScalarOpInfo::kFloats, 60, "pow"},
    {ScalarOp::kMin, "min", 2, ScalarOpInfo::kNumbers, 1, ""},
    {ScalarOp::kMax, "max", 2, ScalarOpInfo::kNumbers, 1, ""},
    {ScalarOp::kAnd, "and", 2, ScalarOpInfo::kBits, 1, ""},
    {ScalarOp::kOr, "or", 2, ScalarOpInfo::kBits, 1, ""},
    {ScalarOp::kXor, "xor", 2, ScalarOpInfo::kBits, 1, ""},
    {ScalarOp::kShiftLeft, "shift_left", 2, ScalarOpInfo::kIntegers, 1, ""},
    {ScalarOp::kShiftRight, "shift_right", 2, ScalarOpInfo::kIntegers, 1, ""},
    {ScalarOp::kEqual, "equal", 2, ScalarOpInfo::kAny, 1, "", true},
    {ScalarOp::kNotEqual, "not_equal", 2, ScalarOpInfo::kAny, 1, "", true},
    {ScalarOp::kLess, "less", 2, ScalarOpInfo::kNumbers, 1, "", true},
    {ScalarOp::kLessEqual, "less_equal", 2, ScalarOpInfo::kNumbers, 1, "", true},
    {ScalarOp::kSelect, "select", 3, ScalarOpInfo::kAny, 1, ""},
    {ScalarOp::kFma, "fma", 3, ScalarOpInfo::kFloats, 1, ""},
    {ScalarOp::kFmaFtz, "fma_ftz", 3, ScalarOpInfo::kFloats, 1, ""},
});

constexpr const ScalarOpInfo& info(ScalarOp op) { return kScalarOps[static_cast<std::size_t>(op)]; }

[[nodiscard]] std::optional<ScalarOp> scalar_op_named(std::string_view name);

[[nodiscard]] bool accepts(ScalarOp op, DType dtype);

/// The value that a reduction by `combiner` starts from. Only add, mul, min, max, and and or
/// are combiners: any other op has none.
[[nodiscard]] std::optional<Scalar> identity_of(ScalarOp combiner, DType dtype);

}  // namespace cinter
