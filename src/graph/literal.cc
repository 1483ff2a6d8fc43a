#include "graph/literal.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"

namespace cinter {
namespace {

/// Past this many elements nobody reads the numbers, and hex is shorter and faster.
constexpr int64_t kMostListed = 64;
/// A larger tensor is written out even if its elements are all the same. Text that fills larger
/// ones has a limit, so that a short file can't use up the machine's memory.
constexpr int64_t kMostFilledBytes = 64 << 10;

bool is_splat(const Tensor& tensor) {
  const int64_t width = size_of(tensor.dtype());
  return tensor.size() > 0 &&
         std::memcmp(tensor.data(), tensor.data() + width, tensor.bytes() - width) == 0;
}

std::string print_scalar(const Scalar& value) {
  const double number = value.to_double();
  const double plain_nan = std::copysign(std::numeric_limits<double>::quiet_NaN(), number);
  if (is_narrow(value.dtype()) ||
      (std::isnan(number) && value != Scalar::from_double(value.dtype(), plain_nan))) {
    return fmt::format("{:#x}", value.bits());
  }
  return to_string(value);
}

std::string print_bytes(const Tensor& tensor) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "\"";
  text.reserve(2 * tensor.bytes() + 2);
  for (const std::byte byte : std::span(tensor.data(), tensor.bytes())) {
    text += kDigits[std::to_integer<int>(byte) >> 4];
    text += kDigits[std::to_integer<int>(byte) & 15];
  }
  return text + '"';
}

/// Nothing unless all of `text` is one `T`.
template <class T, class... Base>
std::optional<T> read(std::string_view text, Base... base) {
  T value{};
  const auto [end, status] = std::from_chars(text.begin(), text.end(), value, base...);
  return status == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::optional<Scalar> read_float(std::string_view text, DType dtype) {
  if (text.starts_with("0x")) {
    const auto bits = read<std::uint64_t>(text.substr(2), 16);
    if (!bits || Scalar::load(dtype, &*bits).bits() != *bits) return std::nullopt;
    return Scalar::load(dtype, &*bits);
  }
  // An f32 that went through a double would be rounded twice.
  const std::optional<double> number =
      dtype == DType::kF32 ? std::optional<double>(read<float>(text)) : read<double>(text);
  if (!number) return std::nullopt;
  const Scalar value = Scalar::from_double(dtype, *number);
  if (std::isinf(value.to_double()) && !std::isinf(*number)) return std::nullopt;
  return value;
}

std::optional<Scalar> read_scalar(std::string_view text, DType dtype) {
  if (is_float(dtype) || is_narrow(dtype)) return read_float(text, dtype);
  if (dtype == DType::kBool && (text == "true" || text == "false")) {
    return Scalar::from_int(dtype, text == "true" ? 1 : 0);
  }
  const std::optional<int64_t> number =
      is_signed(dtype) ? read<int64_t>(text) : std::optional<int64_t>(read<std::uint64_t>(text));
  if (!number || Scalar::from_int(dtype, *number).to_int() != *number) return std::nullopt;
  return Scalar::from_int(dtype, *number);
}

Tensor from_bytes(DType dtype, const std::vector<int64_t>& shape, std::string_view hex) {
  const int64_t digits = 2 * checked_size(dtype, shape) * size_of(dtype);
  if (std::ssize(hex) != digits) {
    fail("{} takes {} hex digits, got {}", describe(dtype, shape), digits, hex.size());
  }
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < tensor.bytes(); ++i) {
    const auto byte = read<std::uint8_t>(hex.substr(2 * i, 2), 16);
    if (!byte || (dtype == DType::kBool && *byte > 1)) {
      fail("byte {} of this {} constant is not valid", i, name_of(dtype));
    }
    tensor.data()[i] = std::byte{*byte};
  }
  return tensor;
}

Tensor from_list(DType dtype, const std::vector<int64_t>& shape, std::span<const Scalar> values,
                 Scanner& scanner) {
  const int64_t size = checked_size(dtype, shape);
  if (values.size() != 1 && std::ssize(values) != size) {
    fail("{} takes {} elements or one, got {}", describe(dtype, shape), size, values.size());
  }
  if (size * size_of(dtype) > kMostFilledBytes && values.size() == 1)
    scanner.filled_bytes += size * size_of(dtype);
  if (scanner.filled_bytes > kMaxConjuredBytes) {
    fail(
        "{} is past the limit of {} bytes in all constants of one element; broadcast a smaller one",
        describe(dtype, shape), kMaxConjuredBytes);
  }
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < size; ++i) {
    values[values.size() == 1 ? 0 : i].store(tensor.data() + i * size_of(dtype));
  }
  return tensor;
}

}  // namespace

std::string print_literal(const Tensor& tensor, bool elide) {
  std::string text = describe(tensor.dtype(), tensor.shape()) + ' ';
  const int64_t count = tensor.bytes() <= kMostFilledBytes && is_splat(tensor) ? 1 : tensor.size();
  if (count > kMostListed) return text + (elide ? "..." : print_bytes(tensor));
  text += '{';
  for (int64_t i = 0; i < count; ++i)
    text += (i > 0 ? ", " : "") + print_scalar(element(tensor, i));
  return text + '}';
}

Tensor parse_literal(Scanner& scanner) {
  const DType dtype = parse_dtype(scanner);
  const std::size_t start = scanner.mark();
  std::vector<int64_t> shape;
  scanner.expect("[");
  scanner.list_until("]", [&] { shape.push_back(parse_scalar(scanner, DType::kI64).to_int()); });
  if (scanner.sees("...")) fail("this constant's elements were left out when it was printed");
  if (scanner.sees("\"")) return from_bytes(dtype, shape, scanner.quoted());
  std::vector<Scalar> values;
  scanner.expect("{");
  scanner.list_until("}", [&] { values.push_back(parse_scalar(scanner, dtype)); });
  scanner.blame(start);
  return from_list(dtype, shape, values, scanner);
}

DType parse_dtype(Scanner& scanner) {
  for (const DTypeInfo& row : kDTypes) {
    if (scanner.accept(row.name)) return row.dtype;
  }
  scanner.unexpected("a dtype such as f32");
}

Scalar parse_scalar(Scanner& scanner, DType dtype) {
  const std::string_view text = scanner.number();
  const std::optional<Scalar> value = read_scalar(text, dtype);
  if (!value) fail("'{}' is not a value of {}", text, name_of(dtype));
  return *value;
}

}  // namespace cinter
