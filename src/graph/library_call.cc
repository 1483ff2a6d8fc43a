#include "graph/library_call.h"

#include "base/error.h"
#include "cinter/builder.h"

namespace cinter {
namespace {

using enum DType;

bool suits(const LibraryCall& call, std::span<const Type> operands, DType result) {
  if (operands.size() != 2 && operands.size() != 3) return false;
  const Type& a = operands[0];
  const bool has_bias = operands.size() == 3;
  if (operands[1].dtype != a.dtype || operands[1].rank() != a.rank() ||
      (has_bias && (operands[2].dtype != result || operands[2].rank() != 1)))
    return false;
  if (call.convolves) {
    return a.rank() == 4 && is_static(operands[1].shape) && result == a.dtype &&
           (result == kF32 || result == kF16) && (has_bias || !call.relu);
  }
  if (a.rank() != 2 && a.rank() != 3) return false;
  if (a.dtype == kI8) return result == kI32 && call.is_b_transposed && !has_bias && !call.relu;
  return (a.dtype == kF32 || a.dtype == kF16 || a.dtype == kBF16) &&
         (result == kF32 || result == a.dtype);
}

Value contraction(const LibraryCall& call, Value a, Value b) {
  Builder& builder = a.builder();
  if (call.convolves) {
    op::Convolution convolution;
    for (const int axis : {0, 1}) {
      convolution.windows.push_back({b.shape()[1 + axis].value(), call.strides[axis], 1,
                                     call.padding[axis], call.padding[axis]});
    }
    return builder.emit(convolution, {a, builder.emit(op::Transpose{{1, 2, 3, 0}}, {b})});
  }
  if (call.is_b_transposed)
    b = builder.emit(b.rank() == 2 ? op::Transpose{{1, 0}} : op::Transpose{{0, 2, 1}}, {b});
  return builder.emit(op::Dot{a.rank() - 2, a.dtype() == kI8 ? kI32 : kF32}, {a, b});
}

}  // namespace

Program meaning_of(const LibraryCall& call, std::span<const Type> operands, DType result,
                   const std::string& source) {
  if (!suits(call, operands, result))
    fail("the library takes two matrices or images of one dtype, and a bias in the result's");
  Builder builder;
  builder.set_source(source);
  std::vector<Value> x;
  for (const Type& type : operands) x.push_back(builder.input("", type));
  const auto as = [&](DType dtype, Value v) {
    return v.dtype() == dtype ? v : builder.emit(op::Cast{dtype}, {v});
  };
  Value y = contraction(call, x[0], x[1]);
  if (x.size() == 3) {
    Shape row(y.rank(), 1);
    row.back() = y.shape().back();
    const Value bias = builder.emit(op::Reshape{row}, {as(kF32, x[2])});
    y = builder.emit(op::Elementwise{ScalarOp::kAdd},
                     {y, builder.emit(op::Broadcast{y.shape()}, {bias})});
  }
  if (call.relu) y = builder.emit(op::Elementwise{ScalarOp::kRelu}, {y});
  builder.output("", as(result, y));
  return std::move(builder).build();
}

Region library_body(const Program& program, const Node& node) {
  const auto* custom = node.as<op::CustomCall>();
  const std::optional<LibraryCall> call = custom ? LibraryCall::named(custom->name) : std::nullopt;
  if (!call) return nullptr;
  std::vector<Type> operands;
  for (const ValueId operand : node.operands) operands.push_back(program.type(operand));
  return std::make_shared<const Program>(
      meaning_of(*call, operands, program.type(node.results[0]).dtype, node.source));
}

}  // namespace cinter
