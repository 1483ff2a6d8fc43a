#include "import/common/idioms.h"

#include <algorithm>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/signature.h"
#include "ops/ops.h"

namespace cinter::importing {
namespace {

using namespace ops;

Dim range_length(Site& site, Value start, Value limit, Value delta) {
  const auto size = [&](Value x) { return site.sizes(x).front(); };
  if (is_float(start.dtype())) {
    const auto exact = [](Value x) { return cast(x, DType::kF64); };
    return max(size(cast(ceil((exact(limit) - exact(start)) / exact(delta)), DType::kI64)), 0);
  }
  const Dim distance = size(limit) - size(start);
  Dim step = size(delta);
  if (!provably_le(0, step) && !provably_le(step, 0)) step = static_size(step, "the step");
  if (provably_le(step, -1)) return max(ceil_div(-distance, -step), 0);
  site.builder().require({1, Guard::Relation::kAtMost, step, "the step is 0", ""});
  return max(ceil_div(distance, step), 0);
}

/// Resolves the wildcards (0 and -1) in `shape`, as formulas that hold whether or not a computed
/// size turns out to be one.
Shape resolve_wildcards(Site& site, Value x, Shape shape, Zero zero) {
  const auto magnitude = [](const Dim& size) { return max(size, -size); };
  const auto is_negative = [](const Dim& size) { return min(max(-size, 0), 1); };
  const Shape given = shape;
  Dim inferred_count;
  Dim others = 1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& size = shape[axis];
    site.builder().require({-1, Guard::Relation::kAtMost, size, "a size is below -1", ""});
    inferred_count += is_negative(size);
    if (zero == Zero::kCopied && axis < x.rank())
      size += (1 - min(magnitude(size), 1)) * x.shape()[axis];
    others *= magnitude(size);
  }
  site.builder().require(
      {inferred_count, Guard::Relation::kAtMost, 1, "more than one size is -1", ""});
  const Dim inferred = floor_div(x.type().size(), max(others, 1));
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = site.abbreviate(shape[axis] + is_negative(given[axis]) * (inferred + 1));
  return shape;
}

}  // namespace

Value reshape_with_wildcards(Site& site, Value x, Shape shape, Zero zero) {
  std::vector<Guard> plain;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const bool copies = zero == Zero::kCopied;
    if (copies && shape[axis] == 0) shape[axis] = x.shape()[normalize_axis(axis, x.rank())];
    if (shape[axis].is_constant()) continue;
    // A 0 that would copy a 0 is no wildcard.
    plain.push_back({copies && axis < x.rank() ? min(x.shape()[axis], 1) : 0,
                     Guard::Relation::kAtMost, shape[axis], std::string(kNotAPlainReshape), ""});
  }
  std::erase_if(plain, [](const Guard& guard) { return judge(guard) == Verdict::kAlways; });
  if (!plain.empty() && !site.has_plain_reshapes())
    return reshape(x, resolve_wildcards(site, x, shape, zero));
  for (const Guard& guard : plain) site.builder().require(guard);
  return reshape_inferring(x, shape);
}

Value squeeze_all(Site& site, Value x) {
  Shape shape = x.shape();
  std::erase_if(shape, [&](const Dim& size) {
    return may_be(size, 1) && site.decide_or_assume(equal(size_value(site.builder(), size), 1),
                                                    "an axis to squeeze has size 1");
  });
  return reshape(x, shape);
}

Value range(Site& site, Value start, Value limit, Value step) {
  const DType dtype = start.dtype();
  for (Value* x : {&start, &limit, &step}) {
    if (!is_integer(x->dtype()) && !(is_float(x->dtype()) && is_float(dtype)))
      fail("a range of {} can't be made with {}", name_of(dtype), to_string(x->type()));
    *x = widen(reshape(*x, {}));
  }
  const auto is = [](Value x, int64_t n) {
    return uniform_value(x) == Scalar::from_int(x.dtype(), n);
  };
  Value values =
      cast(arange(site.builder(), range_length(site, start, limit, step)), start.dtype());
  if (!is(step, 1)) values = values * step;
  if (!is(start, 0)) values = values + start;
  return cast(values, dtype);
}

}  // namespace cinter::importing
