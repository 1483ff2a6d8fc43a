#include "schedule/tensor_expr.h"

#include <utility>

#include "base/error.h"

namespace cinter::te {

Tensor placeholder(std::string name, Type type) {
  if (type.rank() > kMaxRank) fail("rank {} is past the limit of {}", type.rank(), kMaxRank);
  for (const Dim& extent : type.shape) {
    if (extent.is_constant() && extent.value() < 0)
      fail("'{}': {} has a negative size. Use a symbol for one that varies", name, to_string(type));
  }
  return Tensor(std::make_shared<const Formula>(std::move(name), std::move(type)));
}

Tensor formula(std::string name, std::vector<Symbol> axes, Expr body,
               std::optional<Reduction> reduction) {
  const DType dtype = body.dtype();
  if (reduction) {
    const ScalarOp combiner = reduction->combiner;
    if (!identity_of(combiner, dtype) || !accepts(combiner, dtype) ||
        dtype != arithmetic_type(dtype)) {
      fail("can't reduce {} by {}", name_of(dtype), info(combiner).name);
    }
    if (reduction->axes.empty()) reduction.reset();
  }
  const auto result = std::make_shared<Formula>(std::move(name), Type{dtype, extents_of(axes)});
  result->axes = std::move(axes);
  result->body = std::move(body);
  result->reduction = std::move(reduction);
  return Tensor(result);
}

}  // namespace cinter::te
