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

Fields fields_of(const Expr& body) {
  return body.as<loop::Tuple>() ? body.operands() : Fields{body};
}

Expr body_of(const Reduction& reduction, const Fields& fields) {
  return reduction.tuple ? Expr(fields.front().dtype(), loop::Tuple{}, fields) : fields.front();
}

Fields identity_of(const Reduction& reduction, DType dtype) {
  if (reduction.tuple) return reduction.tuple->identity;
  return {loop::constant(cinter::identity_of(reduction.combiner, dtype).value())};
}

Fields load_fields(const Tensor& tensor, const std::vector<Dim>& at) {
  const Expr element = loop::load(tensor, at);
  if (!tensor->body.as<loop::Tuple>()) return {element};
  Fields loads;
  for (const Expr& field : tensor->body.operands())
    loads.emplace_back(field.dtype(), loop::Field{static_cast<int>(loads.size())}, Fields{element});
  return loads;
}

int64_t cost_of(const Tensor& tensor) {
  const std::optional<Reduction>& reduction = tensor->reduction;
  return loop::cost_of(tensor->body) + (reduction && reduction->tuple ? reduction->tuple->cost : 1);
}

Tensor formula(std::string name, std::vector<Symbol> axes, Expr body,
               std::optional<Reduction> reduction) {
  const DType dtype = body.dtype();
  if (reduction && !reduction->tuple) {
    const ScalarOp combiner = reduction->combiner;
    if (!cinter::identity_of(combiner, dtype) || !accepts(combiner, dtype) ||
        dtype != arithmetic_type(dtype)) {
      fail("can't reduce {} by {}", name_of(dtype), info(combiner).name);
    }
  }
  if (reduction && reduction->axes.empty()) reduction.reset();
  const auto result = std::make_shared<Formula>(std::move(name), Type{dtype, extents_of(axes)});
  result->axes = std::move(axes);
  result->body = std::move(body);
  result->reduction = std::move(reduction);
  return Tensor(result);
}

}  // namespace cinter::te
