#pragma once

#include <array>
#include <cstdint>

#include "base/dtype.h"

namespace cinter {

/// How a narrow dtype codes its values.
struct NarrowFormat {
  enum class Kind : std::uint8_t {
    kSigned,
    kUnsigned,
    kFinite,    ///< Every code is a number. Overflow saturates, and NaN becomes -0.
    kTopIsNan,  ///< The greatest code of each sign is NaN. Overflow gives NaN.
    kOneZero,   ///< The code of -0 is NaN. Overflow gives NaN.
    kIeee,
    kPower,  ///< An f32's exponent alone, with 255 for NaN. A cast drops the sign and rounds down.
  };

  Kind kind;
  int bits;
  int fraction_bits = 0;
  int bias = 0;

  [[nodiscard]] constexpr bool is_integer() const { return kind <= Kind::kUnsigned; }
  [[nodiscard]] constexpr int mask() const { return (1 << bits) - 1; }
  [[nodiscard]] constexpr int sign_bit() const { return 1 << (bits - 1); }

  /// The code of the greatest finite value.
  [[nodiscard]] constexpr int greatest() const {
    if (kind == Kind::kUnsigned) return mask();
    if (kind == Kind::kPower) return mask() - 1;
    return sign_bit() - 1 - (kind == Kind::kIeee ? 1 << fraction_bits : kind == Kind::kTopIsNan);
  }
  // The codes that overflow and NaN give in a float format, before the sign is added.
  [[nodiscard]] constexpr int overflow() const { return greatest() + (kind != Kind::kFinite); }
  [[nodiscard]] constexpr int nan() const {
    if (kind == Kind::kIeee) return overflow() | 1 << (fraction_bits - 1);
    return kind == Kind::kFinite ? sign_bit() : overflow();
  }
};

constexpr NarrowFormat narrow_format(DType dtype) {
  using enum NarrowFormat::Kind;
  // In the order of `DType`.
  constexpr auto kFormats = std::to_array<NarrowFormat>({
      {kSigned, 4},
      {kUnsigned, 4},
      {kSigned, 2},
      {kUnsigned, 2},
      {kTopIsNan, 8, 3, 7},
      {kOneZero, 8, 3, 8},
      {kIeee, 8, 2, 15},
      {kOneZero, 8, 2, 16},
      {kPower, 8, 0, 127},
      {kFinite, 6, 3, 1},
      {kFinite, 6, 2, 3},
      {kFinite, 4, 1, 1},
  });
  return kFormats.at(static_cast<std::size_t>(dtype) - static_cast<std::size_t>(DType::kI4));
}

/// The bits that hold a value, which for a narrow dtype may be fewer than its byte has.
constexpr int value_bits(DType dtype) {
  return is_narrow(dtype) ? narrow_format(dtype).bits : info(dtype).bits;
}

// The meaning of a cast from and to a narrow dtype. Kernels have their own, in `loop/narrow.h`.
[[nodiscard]] double decode(const NarrowFormat& format, int code);
/// An integer format truncates and saturates, and a float format rounds to nearest even.
[[nodiscard]] int encode(const NarrowFormat& format, double value);

}  // namespace cinter
