#include "import/common/idioms.h"

#include "base/dim_bounds.h"
#include "base/error.h"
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

}  // namespace

Value reshape_copying_zeros(Value x, Shape shape) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0) shape[axis] = x.shape()[normalize_axis(axis, x.rank())];
    if (shape[axis].is_constant() || axis >= x.rank()) continue;
    x.builder().require({min(x.shape()[axis], 1), Guard::Relation::kAtMost, shape[axis],
                         "a computed size of 0 or -1 is not supported", ""});
  }
  return reshape_inferring(x, shape);
}

Value squeeze_all(Site& site, Value x) {
  Shape shape = x.shape();
  std::erase_if(shape, [&](const Dim& size) {
    return may_be(size, 1) && site.decide(equal(size_value(site.builder(), size), 1));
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
