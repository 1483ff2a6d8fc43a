#include "base/scalar_op.h"

#include "base/error.h"

namespace cinter {

std::optional<ScalarOp> scalar_op_named(std::string_view name) {
  for (const ScalarOpInfo& row : kScalarOps) {
    if (row.name == name) return row.op;
  }
  return std::nullopt;
}

bool accepts(ScalarOp op, DType dtype) {
  if (is_narrow(dtype)) return op == ScalarOp::kSelect;
  switch (info(op).domain) {
    case ScalarOpInfo::kAny: return true;
    case ScalarOpInfo::kNumbers: return dtype != DType::kBool;
    case ScalarOpInfo::kFloats: return is_float(dtype);
    case ScalarOpInfo::kIntegers: return is_integer(dtype);
    case ScalarOpInfo::kBits: return !is_float(dtype);
  }
  internal_error("unknown domain");
}

std::optional<Scalar> identity_of(ScalarOp combiner, DType dtype) {
  if (combiner == ScalarOp::kAdd || combiner == ScalarOp::kOr) return Scalar::from_int(dtype, 0);
  if (combiner == ScalarOp::kMul) return Scalar::from_int(dtype, 1);
  if (combiner == ScalarOp::kAnd) return Scalar::from_int(dtype, -1);
  if (combiner == ScalarOp::kMin) return Scalar::highest(dtype);
  if (combiner == ScalarOp::kMax) return Scalar::lowest(dtype);
  return std::nullopt;
}

}  // namespace cinter
