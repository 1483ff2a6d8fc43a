#include "passes/ranges.h"

#include <algorithm>

#include "base/tensor.h"
#include "graph/views.h"

namespace cinter::passes {
namespace {

Range range_of(DType dtype) {
  return {Scalar::lowest(dtype).to_int(), Scalar::highest(dtype).to_int()};
}

Range range_of(const Tensor& tensor) {
  constexpr int64_t kMostScanned = 1 << 16;
  const Range whole = range_of(tensor.dtype());
  if (tensor.size() == 0 || tensor.size() > kMostScanned) return whole;
  Range range{whole.hi, whole.lo};
  for (int64_t i = 0; i < tensor.size(); ++i)
    range = hull(range, {element(tensor, i).to_int(), element(tensor, i).to_int()});
  return range;
}

/// It looks back over at most `steps` ops.
Range bounds_within(Value x, int steps) {
  if (const auto* constant = x.from<op::Constant>()) return range_of(constant->value);
  if (const auto* full = x.from<op::Full>()) return range_of(full->value);
  const Range whole = range_of(x.dtype());
  if (steps == 0 || !x.producer()) return whole;
  const auto of = [&](int operand) { return bounds_within(x.operand(operand), steps - 1); };
  Range range = whole;
  if (is_view(x) || (x.from<op::Cast>() && is_short(x.operand(0).dtype()))) range = of(0);
  if (x.from<op::Pad>()) range = hull(of(0), of(1));
  if (applies(x.producer(), ScalarOp::kSub)) {
    const Range a = of(0);
    const Range b = of(1);
    range = {a.lo - b.hi, a.hi - b.lo};
  }
  return fits(range, x.dtype()) ? range : whole;
}

}  // namespace

bool is_short(DType dtype) {
  return is_integer(arithmetic_type(dtype)) && (size_of(dtype) < 4 || dtype == DType::kI32);
}

Range bounds(Value x) { return bounds_within(x, 12); }

bool fits(const Range& range, DType dtype) {
  const Range whole = range_of(dtype);
  return whole.lo <= range.lo && range.hi <= whole.hi;
}

Range hull(const Range& a, const Range& b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }

}  // namespace cinter::passes
