#include "cinter/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include <fmt/core.h>
#include <fp16.h>

#include "base/narrow.h"

namespace cinter {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_real(DType dtype) { return is_float(arithmetic_type(dtype)); }

/// Rounds to odd, so that rounding on to a 16-bit float is as if `value` were rounded just once.
float to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const std::uint32_t towards_zero =
      fp32_to_bits(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
  return fp32_from_bits(towards_zero | 1);
}

/// A bf16 is the high half of an f32.
std::uint32_t to_bf16(float value) {
  const std::uint32_t bits = fp32_to_bits(value);
  if (std::isnan(value)) return (bits >> 16 & 0x8000) | 0x7fc0;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace

Scalar::Scalar(DType dtype, std::uint64_t bits)
    : dtype_(dtype), bits_(bits & (~std::uint64_t{0} >> (64 - info(dtype).bits))) {}

Scalar Scalar::from_double(DType dtype, double value) {
  if (dtype == DType::kF64) return {dtype, std::bit_cast<std::uint64_t>(value)};
  if (dtype == DType::kF32) return {dtype, std::bit_cast<std::uint32_t>(static_cast<float>(value))};
  if (dtype == DType::kF16) return {dtype, fp16_ieee_from_fp32_value(to_odd(value))};
  if (dtype == DType::kBF16) return {dtype, to_bf16(to_odd(value))};
  if (is_narrow(dtype)) return {dtype, static_cast<unsigned>(encode(narrow_format(dtype), value))};
  if (dtype == DType::kBool) return {dtype, value != 0 ? 1U : 0U};
  if (std::isnan(value)) return {dtype, 0};
  if (value <= lowest(dtype).to_double()) return lowest(dtype);
  if (value >= highest(dtype).to_double()) return highest(dtype);
  if (is_unsigned(dtype)) return {dtype, static_cast<std::uint64_t>(value)};
  return from_int(dtype, static_cast<int64_t>(value));
}

Scalar Scalar::from_int(DType dtype, int64_t value) {
  if (dtype == DType::kF64) return from_double(dtype, static_cast<double>(value));
  if (is_real(dtype)) return from_double(dtype, static_cast<float>(value));
  if (is_narrow(dtype)) value &= narrow_format(dtype).mask();
  if (dtype == DType::kBool) return {dtype, value != 0 ? 1U : 0U};
  return {dtype, static_cast<std::uint64_t>(value)};
}

Scalar Scalar::load(DType dtype, const void* element) {
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(dtype));
  return {dtype, dtype == DType::kBool && bits != 0 ? 1 : bits};
}

Scalar Scalar::lowest(DType dtype) {
  if (is_narrow(dtype) && is_real(dtype))
    return from_double(dtype, dtype == DType::kF8E8M0 ? 0 : -highest(dtype).to_double());
  if (is_narrow(dtype)) return from_double(dtype, -kInfinity);
  if (is_float(dtype)) return from_double(dtype, -kInfinity);
  return {dtype, is_signed(dtype) ? std::uint64_t{1} << (info(dtype).bits - 1) : 0};
}

Scalar Scalar::highest(DType dtype) {
  if (is_narrow(dtype)) return {dtype, static_cast<unsigned>(narrow_format(dtype).greatest())};
  if (is_integer(dtype)) return {dtype, ~lowest(dtype).bits_};
  return from_double(dtype, kInfinity);
}

void Scalar::store(void* element) const { std::memcpy(element, &bits_, size_of(dtype_)); }

Scalar Scalar::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  if (is_real(dtype_)) return from_double(dtype, to_double());
  if (dtype_ == DType::kU64 && is_real(dtype)) {
    return from_double(dtype, dtype == DType::kF64 ? to_double() : static_cast<float>(bits_));
  }
  return from_int(dtype, to_int());
}

double Scalar::to_double() const {
  if (dtype_ == DType::kF64) return std::bit_cast<double>(bits_);
  if (dtype_ == DType::kF32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits_));
  if (dtype_ == DType::kF16) return fp16_ieee_to_fp32_value(static_cast<std::uint16_t>(bits_));
  if (dtype_ == DType::kBF16) return fp32_from_bits(static_cast<std::uint32_t>(bits_) << 16);
  if (is_narrow(dtype_)) return decode(narrow_format(dtype_), static_cast<int>(bits_));
  return is_signed(dtype_) ? static_cast<double>(to_int()) : static_cast<double>(bits_);
}

int64_t Scalar::to_int() const {
  if (is_float(dtype_) || is_narrow(dtype_)) return from_double(DType::kI64, to_double()).to_int();
  const int spare = is_signed(dtype_) ? 64 - info(dtype_).bits : 0;
  return static_cast<int64_t>(bits_ << spare) >> spare;
}

std::string to_string(const Scalar& value) {
  const DType dtype = value.dtype();
  if (dtype == DType::kBool) return value.bits() != 0 ? "true" : "false";
  if (dtype == DType::kF64) return fmt::format("{}", value.to_double());
  if (is_float(dtype) || is_narrow(dtype))
    return fmt::format("{}", static_cast<float>(value.to_double()));
  return is_signed(dtype) ? std::to_string(value.to_int()) : std::to_string(value.bits());
}

}  // namespace cinter
