// Ops that draw random numbers.

#include <array>

#include "import/onnx/table.h"
#include "ops/ops.h"
#include "ops/random.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

/// With a seed, every run draws the same numbers, though each loop iteration draws its own.
Value key_of(Call& call, std::optional<double> seed) {
  Builder& builder = call.builder();
  if (!seed) {
    // Identical calls are merged by CSE, so each node derives a stream of its own.
    return derive_key(fresh_key(builder), size_value(builder, call.scope().context().nodes));
  }
  Value key = bitcast(scalar(builder, Scalar::from_double(DType::kF64, *seed)), DType::kU64);
  for (const Value iteration : call.scope().iterations())
    key = derive_key(key, call.site().admit(iteration));
  return derive_key(key, size_value(builder, 0));
}

Value key_of(Call& call) { return key_of(call, call.find<float>("seed")); }

/// Of the result. It is that of the input, where there is one and no attribute says otherwise.
Type type_of(Call& call) {
  Type type;
  if (call.input_count() > 0) {
    type = call.input(0).type();
  } else {
    for (const int64_t size : call.get<Ints>("shape")) type.shape.emplace_back(size);
  }
  if (const auto dtype = call.find<int64_t>("dtype")) type.dtype = dtype_of(*dtype);
  return type;
}

Outputs convert_uniform(Call& call) {
  const auto [dtype, shape] = type_of(call);
  const double low = call.real("low", 0);
  return cast(random_uniform(key_of(call), shape, dtype) * (call.real("high", 1) - low) + low,
              dtype);
}

Outputs convert_normal(Call& call) {
  const auto [dtype, shape] = type_of(call);
  return cast(
      random_normal(key_of(call), shape, dtype) * call.real("scale", 1) + call.real("mean", 0),
      dtype);
}

Outputs convert_bernoulli(Call& call) {
  const Value chance = widen(call.input(0));
  return cast(less(random_uniform(key_of(call), chance.shape(), chance.dtype()), chance),
              type_of(call).dtype);
}

Outputs convert_multinomial(Call& call) {
  constexpr int64_t kInt32 = 6;
  return cast(random_classes(key_of(call), call.input(0), call.integer("sample_size", 1)),
              dtype_of(call.integer("dtype", kInt32)));
}

Outputs convert_dropout(Call& call) {
  const Value x = call.input(0);
  call.has_no_effect("ratio");  // While it was an attribute, there was no training mode.
  const std::optional<double> seed = call.find<int64_t>("seed");
  const Value ratio = call.optional_input(1);
  if (!call.optional_input(2) || !call.site().decide(call.input(2))) {
    if (!call.has_outputs_from(1)) return x;
    const Scalar kept = Scalar::from_int(call.opset() < 10 ? x.dtype() : DType::kBool, 1);
    return std::vector{x, broadcast_to(scalar(call.builder(), kept), x.shape())};
  }
  const Value wide = widen(x);
  const Value chance = ratio ? cast(reshape(ratio, {}), wide.dtype()) : scalar_like(wide, 0.5);
  const Value kept =
      greater_equal(random_uniform(key_of(call, seed), x.shape(), wide.dtype()), chance);
  return std::vector{implicit_cast(wide * cast(kept, wide.dtype()) / (1 - chance), x.dtype()),
                     kept};
}

constexpr auto kConverters = std::to_array<Converter>({
    {"Bernoulli", convert_bernoulli, 15},
    {"Dropout", convert_dropout},
    {"Multinomial", convert_multinomial},
    {"RandomNormal", convert_normal},
    {"RandomNormalLike", convert_normal},
    {"RandomUniform", convert_uniform},
    {"RandomUniformLike", convert_uniform},
});

}  // namespace

Converters random_converters() { return kConverters; }

}  // namespace cinter::onnx_import
