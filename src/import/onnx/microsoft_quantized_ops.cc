// The ops that ONNX Runtime's quantiser writes beyond the standard's, and those that its optimiser
// fuses them into.

#include <array>

#include "import/onnx/image_ops.h"
#include "import/onnx/quantized_ops.h"
#include "import/onnx/table.h"
#include "ops/convert.h"
#include "ops/ops.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

/// A scale or a zero point for a whole tensor. It may be absent.
Value single(Value parameter) { return parameter ? reshape(parameter, {}) : parameter; }

/// Dequantises input `i`, whose scale and zero point are the next two inputs.
Value dequantized_input(Call& call, int i) {
  return dequantize_linear(call.input(i), single(call.input(i + 1)),
                           single(call.optional_input(i + 2)));
}

/// Quantises `y` with the scale in input `i` and the zero point in the next.
Value quantized(Call& call, Value y, int i) {
  const Value zero = single(call.optional_input(i + 1));
  return quantize_linear(y, single(call.input(i)), zero, (zero ? zero : call.input(0)).dtype());
}

Outputs convert_add(Call& call) {
  return quantized(call, dequantized_input(call, 0) + dequantized_input(call, 3), 6);
}
Outputs convert_mul(Call& call) {
  return quantized(call, dequantized_input(call, 0) * dequantized_input(call, 3), 6);
}
Outputs convert_sigmoid(Call& call) {
  return quantized(call, sigmoid(dequantized_input(call, 0)), 3);
}

Outputs convert_leaky_relu(Call& call) {
  const Value x = dequantized_input(call, 0);
  return quantized(call, leaky_relu(x, scalar_like(x, call.real("alpha", 0.01F))), 3);
}

Outputs convert_where(Call& call) {
  return quantized(call,
                   where(call.input(0), dequantized_input(call, 1), dequantized_input(call, 4)), 7);
}

Outputs convert_softmax(Call& call) {
  const Value x = dequantized_input(call, 0);
  const int axis = normalize_axis(call.integer("axis", -1), x.rank());
  const int end = call.get<int64_t>("opset") < 13 ? x.rank() : axis + 1;
  return quantized(call, softmax(x, axes_from(axis, end)), 3);
}

Outputs convert_concat(Call& call) {
  std::vector parts{dequantized_input(call, 2)};
  for (int i = 5; i < call.input_count(); i += 3) parts.push_back(dequantized_input(call, i));
  return quantized(call, concat(parts, call.get<int64_t>("axis")), 0);
}

Outputs convert_global_average_pool(Call& call) {
  const Value x = dequantized_input(call, 0);
  const int first = call.flag("channels_last") ? 1 : 2;
  expect_rank_at_least(x, 2, "the input");
  return quantized(call, mean(x, axes_from(first, first + x.rank() - 2), kKeepDims), 3);
}

Outputs convert_average_pool(Call& call) {
  const int64_t channels = call.flag("channels_last") ? -1 : 1;
  call.replace_input(0, move_axis(call.input(0), channels, 1));
  const Value y =
      average_pool(dequantized_input(call, 0), pool_of(call), call.flag("count_include_pad"));
  return quantized(call, move_axis(y, 1, channels), 3);
}

/// It has the dtype of the scales. The bias may be absent.
Value biased_matmul(const Quantized& a, const Quantized& b, Value bias) {
  const Value y = dequantized_matmul(a, b);
  return implicit_cast(bias ? y + broadcast_to(widen(bias), y.shape()) : y, b.scale.dtype());
}

Outputs convert_mat_mul_integer_to_float(Call& call) {
  return biased_matmul({call.input(0), call.input(2), call.optional_input(4)},
                       {call.input(1), call.input(3), call.optional_input(5)},
                       call.optional_input(6));
}

Outputs convert_dynamic_quantize_mat_mul(Call& call) {
  return biased_matmul(quantize_dynamically(widen(call.input(0))),
                       {call.input(1), call.input(2), call.optional_input(3)},
                       call.optional_input(4));
}

Outputs convert_gemm(Call& call) {
  const auto factor = [&](int i, std::string_view transposed) {
    expect_rank(call.input(i), 2, "a factor");
    const Value x = call.flag(transposed) ? transpose(call.input(i), {1, 0}) : call.input(i);
    return cast(x, DType::kI32) - broadcast_to(cast(call.input(i + 2), DType::kI32), x.shape());
  };
  Value sums = matmul(factor(0, "transA"), factor(3, "transB"));
  if (const Value bias = call.optional_input(6)) sums = sums + broadcast_to(bias, sums.shape());
  const Value scale = single(call.input(1)) * call.input(4) * call.real("alpha", 1);
  const Value y = cast(sums, DType::kF32) * broadcast_to(scale, sums.shape());
  return call.optional_input(7) ? quantized(call, y, 7) : y;
}

constexpr auto kConverters = std::to_array<Converter>({
    {"com.microsoft.DynamicQuantizeMatMul", convert_dynamic_quantize_mat_mul},
    {"com.microsoft.MatMulIntegerToFloat", convert_mat_mul_integer_to_float},
    {"com.microsoft.QGemm", convert_gemm},
    {"com.microsoft.QLinearAdd", convert_add},
    {"com.microsoft.QLinearAveragePool", convert_average_pool},
    {"com.microsoft.QLinearConcat", convert_concat},
    {"com.microsoft.QLinearGlobalAveragePool", convert_global_average_pool},
    {"com.microsoft.QLinearLeakyRelu", convert_leaky_relu},
    {"com.microsoft.QLinearMul", convert_mul},
    {"com.microsoft.QLinearSigmoid", convert_sigmoid},
    {"com.microsoft.QLinearSoftmax", convert_softmax},
    {"com.microsoft.QLinearWhere", convert_where},
});

}  // namespace

Converters microsoft_quantized_converters() { return kConverters; }

}  // namespace cinter::onnx_import
