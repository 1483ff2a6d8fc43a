#include "base/narrow.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace cinter {
namespace {

using enum NarrowFormat::Kind;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// The magnitude that a float's code would have if the format had no NaN or infinity.
double magnitude(const NarrowFormat& format, int code) {
  const int steps = std::max((code >> format.fraction_bits) - 1, 0);
  return std::ldexp(code - (steps << format.fraction_bits),
                    steps + 1 - format.bias - format.fraction_bits);
}

int nearest_code(const NarrowFormat& format, double value) {
  for (int code = 0; code <= format.greatest(); ++code) {
    const double middle = (magnitude(format, code) + magnitude(format, code + 1)) / 2;
    if (value < middle || (value == middle && code % 2 == 0)) return code;
  }
  return format.overflow();
}

}  // namespace

double decode(const NarrowFormat& format, int code) {
  code &= format.mask();
  const int sign = code & format.sign_bit();
  if (format.kind == kUnsigned) return code;
  if (format.kind == kSigned) return code - 2 * sign;
  if (format.kind == kPower) return code == format.nan() ? kNan : std::ldexp(1, code - format.bias);
  if (format.kind == kOneZero && code == format.nan()) return kNan;
  double value = code - sign > format.greatest() ? kNan : magnitude(format, code - sign);
  if (format.kind == kIeee && code - sign == format.overflow()) value = HUGE_VAL;
  return sign == 0 ? value : -value;
}

int encode(const NarrowFormat& format, double value) {
  if (format.is_integer()) {
    const double least = format.kind == kSigned ? -format.sign_bit() : 0;
    const double within =
        std::isnan(value) ? 0 : std::clamp<double>(value, least, format.greatest());
    return static_cast<int>(within) & format.mask();
  }
  if (format.kind == kPower) {
    if (std::isnan(value) || std::abs(value) >= 0x1p128) return format.nan();
    return std::max(std::ilogb(value), -format.bias) + format.bias;
  }
  const int code = std::isnan(value) ? format.nan() : nearest_code(format, std::abs(value));
  const bool has_sign = std::signbit(value) && !(format.kind == kOneZero && code == 0);
  return has_sign ? code | format.sign_bit() : code;
}

}  // namespace cinter
