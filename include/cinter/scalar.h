#pragma once

#include <cstdint>
#include <string>

#include "cinter/dtype.h"

namespace cinter {

using std::int64_t;

/// One element of any dtype, kept as the bits that a tensor would hold.
class Scalar {
 public:
  /// Floats round to nearest even. To an integer, it truncates and saturates, and NaN gives 0.
  [[nodiscard]] static Scalar from_double(DType dtype, double value);
  /// To a narrower integer, it wraps.
  [[nodiscard]] static Scalar from_int(DType dtype, int64_t value);
  [[nodiscard]] static Scalar load(DType dtype, const void* element);
  /// The least and greatest values, which for floats that are not narrow are the infinities.
  [[nodiscard]] static Scalar lowest(DType dtype);
  [[nodiscard]] static Scalar highest(DType dtype);

  void store(void* element) const;

  /// The meaning of a cast: as above, and anything but zero is true.
  [[nodiscard]] Scalar cast(DType dtype) const;

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] std::uint64_t bits() const { return bits_; }
  [[nodiscard]] double to_double() const;
  /// A u64 above 2^63 comes out negative.
  [[nodiscard]] int64_t to_int() const;

  /// Compares bits, so a NaN equals itself and the two zeros differ.
  bool operator==(const Scalar&) const = default;

 private:
  Scalar(DType dtype, std::uint64_t bits);

  DType dtype_;
  std::uint64_t bits_;
};

/// The shortest text that reads back as the same value.
[[nodiscard]] std::string to_string(const Scalar& value);

/// What ops and kernels apply to elements. Integer arithmetic wraps, and nothing traps. An op on
/// 16-bit floats computes in f32 and rounds once.
enum class ScalarOp : std::uint8_t {
  kNeg,
  kAbs,
  kRelu,  ///< The maximum with 0.
  kNot,   ///< Bitwise on integers.
  kFloor,
  kCeil,
  kRound,  ///< Halves go to the even neighbour.
  kSqrt,
  kExp,
  kLog,
  kTanh,
  kErf,
  kSigmoid,
  kSin,
  kCos,
  kTan,
  kExpm1,
  kLog1p,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kAdd,
  kSub,
  kMul,
  kDiv,  ///< Integers truncate. x / 0 is 0, and INT_MIN / -1 is INT_MIN.
  kRem,  ///< Has the dividend's sign. On integers, x rem 0 is 0.
  kPow,
  kMin,  ///< NaN if either is. Of two zeros, either may come out.
  kMax,  ///< Likewise.
  kAnd,
  kOr,
  kXor,
  kShiftLeft,   ///< A count outside [0, bits) shifts everything out.
  kShiftRight,  ///< Likewise. Signed integers keep their sign.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kSelect,  ///< The second operand where the first, a bool, is true, else the third.
  kFma,     ///< a * b + c with one rounding.
  /// As `kFma`, for a term of a matmul or a convolution: a subnormal may count as zero, and
  /// constant factors after it may be folded in.
  kFmaFtz,
};

}  // namespace cinter
