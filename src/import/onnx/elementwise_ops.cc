// Arithmetic, comparisons and activations.

#include <array>
#include <limits>

#include "import/onnx/table.h"
#include "ops/ops.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

template <ScalarOp kOp>
Outputs primitive(Call& call) {
  std::vector<Value> operands;
  for (int i = 0; i < info(kOp).arity; ++i) operands.push_back(call.input(i));
  return ops::apply(kOp, operands);
}

template <Value (*kFunction)(Value)>
Outputs unary(Call& call) {
  return kFunction(call.input(0));
}

template <Value (*kFunction)(Value, Value)>
Outputs binary(Call& call) {
  return kFunction(call.input(0), call.input(1));
}

Value combine_all(ScalarOp op, Call& call) {
  Value result;
  for (const Value operand : call.inputs())
    result = result ? call.site().with_short_sizes(apply(op, {result, operand})) : operand;
  return result;
}

template <ScalarOp kOp>
Outputs variadic(Call& call) {
  return combine_all(kOp, call);
}

Outputs convert_mean(Call& call) {
  return combine_all(ScalarOp::kAdd, call) / static_cast<double>(call.inputs().size());
}

Outputs convert_reciprocal(Call& call) { return 1 / call.input(0); }

Outputs convert_mod(Call& call) {
  return call.flag("fmod") ? primitive<ScalarOp::kRem>(call) : binary<floored_mod>(call);
}

Outputs convert_bit_shift(Call& call) {
  std::ignore = call.get<std::string>("direction");
  const auto shift = call.choice<ScalarOp>(
      "direction", {{"LEFT", ScalarOp::kShiftLeft}, {"RIGHT", ScalarOp::kShiftRight}});
  return apply(shift, {call.input(0), call.input(1)});
}

Outputs convert_is_inf(Call& call) {
  const Value x = call.input(0);
  Value found = is_inf(x);
  if (!call.flag("detect_negative", true)) found = found & greater(x, 0);
  if (!call.flag("detect_positive", true)) found = found & less(x, 0);
  return found;
}

Outputs convert_clip(Call& call) {
  const Value x = call.input(0);
  if (call.opset() < 11) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    return clip(x, call.real("min", -kLargest), call.real("max", kLargest));
  }
  const auto bound = [&](int i) {
    return call.optional_input(i) ? reshape(call.input(i), {}) : Value();
  };
  return clip(x, bound(1), bound(2));
}

Outputs convert_identity(Call& call) {
  const Item x = call.item(0);
  return Items{std::holds_alternative<Value>(x) ? call.input(0) : x};
}

Outputs convert_leaky_relu(Call& call) {
  const Value x = call.input(0);
  return leaky_relu(x, scalar_like(x, call.real("alpha", 0.01F)));
}

Outputs convert_prelu(Call& call) {
  const Value x = call.input(0);
  return leaky_relu(x, broadcast_to(call.input(1), x.shape()));
}

Outputs convert_thresholded_relu(Call& call) {
  const Value x = call.input(0);
  return where(greater(x, call.real("alpha", 1)), x, 0);
}

Outputs convert_shrink(Call& call) {
  const DType dtype = call.input(0).dtype();
  const Value x = is_float(dtype) ? call.input(0) : cast(call.input(0), DType::kF64);
  const float limit = call.real("lambd", 0.5);
  const float bias = call.real("bias", 0);
  return implicit_cast(where(less(x, -limit), x + bias, where(greater(x, limit), x - bias, 0)),
                       dtype);
}

Outputs convert_elu(Call& call) { return elu(call.input(0), call.real("alpha", 1)); }

Outputs convert_celu(Call& call) { return celu(call.input(0), call.real("alpha", 1)); }

Outputs convert_selu(Call& call) {
  return elu(call.input(0), call.real("alpha", 1.67326319F)) * call.real("gamma", 1.05070102F);
}

Outputs convert_hard_sigmoid(Call& call) {
  return hard_sigmoid(call.input(0), call.real("alpha", 0.2F), call.real("beta", 0.5));
}

Outputs convert_gelu(Call& call) {
  const bool approximate = call.choice<bool>("approximate", {{"none", false}, {"tanh", true}});
  return approximate ? gelu_tanh(call.input(0)) : gelu(call.input(0));
}

Outputs convert_swish(Call& call) { return silu(call.input(0), call.real("alpha", 1)); }

constexpr auto kConverters = std::to_array<Converter>({
    {"Abs", primitive<ScalarOp::kAbs>},
    {"Acos", primitive<ScalarOp::kAcos>},
    {"Acosh", primitive<ScalarOp::kAcosh>, 9},
    {"Add", primitive<ScalarOp::kAdd>},
    {"And", primitive<ScalarOp::kAnd>},
    {"Asin", primitive<ScalarOp::kAsin>},
    {"Asinh", primitive<ScalarOp::kAsinh>, 9},
    {"Atan", primitive<ScalarOp::kAtan>},
    {"Atanh", primitive<ScalarOp::kAtanh>, 9},
    {"BitShift", convert_bit_shift, 11},
    {"BitwiseAnd", primitive<ScalarOp::kAnd>, 18},
    {"BitwiseNot", primitive<ScalarOp::kNot>, 18},
    {"BitwiseOr", primitive<ScalarOp::kOr>, 18},
    {"BitwiseXor", primitive<ScalarOp::kXor>, 18},
    {"Ceil", primitive<ScalarOp::kCeil>},
    {"Celu", convert_celu, 12},
    {"Clip", convert_clip},
    {"Cos", primitive<ScalarOp::kCos>},
    {"Cosh", primitive<ScalarOp::kCosh>, 9},
    {"Div", primitive<ScalarOp::kDiv>},
    {"Elu", convert_elu},
    {"Equal", primitive<ScalarOp::kEqual>},
    {"Erf", primitive<ScalarOp::kErf>, 9},
    {"Exp", primitive<ScalarOp::kExp>},
    {"Expm1", primitive<ScalarOp::kExpm1>, 29},
    {"Floor", primitive<ScalarOp::kFloor>},
    {"Gelu", convert_gelu, 20},
    {"Greater", binary<greater>},
    {"GreaterOrEqual", binary<greater_equal>, 12},
    {"HardSigmoid", convert_hard_sigmoid},
    {"HardSwish", unary<hard_swish>, 14},
    {"Identity", convert_identity},
    {"IsInf", convert_is_inf, 10},
    {"IsNaN", unary<is_nan>, 9},
    {"LeakyRelu", convert_leaky_relu},
    {"Less", primitive<ScalarOp::kLess>},
    {"LessOrEqual", primitive<ScalarOp::kLessEqual>, 12},
    {"Log", primitive<ScalarOp::kLog>},
    {"Log1p", primitive<ScalarOp::kLog1p>, 29},
    {"Max", variadic<ScalarOp::kMax>},
    {"Mean", convert_mean},
    {"Min", variadic<ScalarOp::kMin>},
    {"Mish", unary<mish>, 18},
    {"Mod", convert_mod, 10},
    {"Mul", primitive<ScalarOp::kMul>},
    {"Neg", primitive<ScalarOp::kNeg>},
    {"Not", primitive<ScalarOp::kNot>},
    {"Or", primitive<ScalarOp::kOr>},
    {"PRelu", convert_prelu},
    {"Pow", binary<ops::pow>},
    {"Reciprocal", convert_reciprocal},
    {"Relu", unary<relu>},
    {"Round", primitive<ScalarOp::kRound>, 11},
    {"Selu", convert_selu},
    {"Shrink", convert_shrink, 9},
    {"Sigmoid", primitive<ScalarOp::kSigmoid>},
    {"Sign", unary<sign>, 9},
    {"Sin", primitive<ScalarOp::kSin>},
    {"Sinh", primitive<ScalarOp::kSinh>, 9},
    {"Softplus", unary<softplus>},
    {"Softsign", unary<softsign>},
    {"Sqrt", primitive<ScalarOp::kSqrt>},
    {"Sub", primitive<ScalarOp::kSub>},
    {"Sum", variadic<ScalarOp::kAdd>},
    {"Swish", convert_swish, 24},
    {"Tan", primitive<ScalarOp::kTan>},
    {"Tanh", primitive<ScalarOp::kTanh>},
    {"ThresholdedRelu", convert_thresholded_relu, 10},
    {"Where", primitive<ScalarOp::kSelect>, 9},
    {"Xor", primitive<ScalarOp::kXor>},
});

}  // namespace

std::span<const Converter> elementwise_converters() { return kConverters; }

}  // namespace cinter::onnx_import
