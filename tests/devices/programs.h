#pragma once

#include "api/tensors.h"
#include "cinter/cinter.h"

namespace cinter::testing {

/// Two kernels, and a weight.
inline Program two_steps() {
  Builder b;
  const Value x = b.input("x", DType::kF32, {"rows", 4});
  const Value scaled = x * 2 + b.parameter("w", vector_of<float>({1, 2, 3, 4}));
  b.output("y", ops::sum(b.emit(op::Materialize{}, {scaled}), {0}));
  return b.build();
}

inline Program lookup() {
  return parse(R"(input %x: f32[3]  input %i: i64[2]
      %y = gather(%x, %i, axis=0) from "lookup"  output %y)");
}

/// Inputs for that, which read the first and then the `second` of 5, 6 and 7.
inline NamedTensors indices(int64_t second, const std::shared_ptr<Device>& device) {
  return {{"x", vector_of<float>({5, 6, 7}).to(device)},
          {"i", vector_of<int64_t>({0, second}).to(device)}};
}

}  // namespace cinter::testing
