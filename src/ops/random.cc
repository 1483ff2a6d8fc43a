#include "ops/random.h"

#include <cmath>
#include <numbers>

#include "host/registry.h"
#include "ops/ops.h"

namespace cinter::ops {
namespace {

Value word(Value like, std::uint64_t bits) {
  return scalar(like.builder(), Scalar::load(DType::kU64, &bits));
}

Value shifted(Value x, int count) { return apply(ScalarOp::kShiftRight, {x, word(x, count)}); }

}  // namespace

Value fresh_key(Builder& builder) { return custom(builder, std::string(kEntropy), {}).front(); }

/// Output number `x` of the SplitMix64 generator.
Value derive_key(Value key, Value x) {
  const auto fold = [](Value z, int count) {
    return apply(ScalarOp::kXor, {z, shifted(z, count)});
  };
  Value z = key + (cast(x, DType::kU64) + 1) * word(key, 0x9e3779b97f4a7c15);
  z = fold(z, 30) * word(key, 0xbf58476d1ce4e5b9);
  z = fold(z, 27) * word(key, 0x94d049bb133111eb);
  return fold(z, 31);
}

Value random_uniform(Value key, const Shape& shape, DType dtype) {
  const bool is_double = dtype == DType::kF64;
  const int digits = is_double ? 53 : 24;
  const Value bits = derive_key(key, reshape(arange(key.builder(), product(shape)), shape));
  const Value steps = cast(shifted(bits, 64 - digits), is_double ? DType::kI64 : DType::kI32);
  return cast(steps, is_double ? dtype : DType::kF32) * std::ldexp(1, -digits);
}

/// The transform of Box and Muller.
Value random_normal(Value key, const Shape& shape, DType dtype) {
  const auto uniform = [&](int stream) {
    return random_uniform(derive_key(key, word(key, stream)), shape, dtype);
  };
  return sqrt(log(1 - uniform(0)) * -2) * cos(uniform(1) * (2 * std::numbers::pi));
}

Value random_classes(Value key, Value logits, const Dim& count) {
  expect_rank(logits, 2, "the input");
  const Value x = cast(logits, DType::kF64);
  const Value ends = cumsum(exp(x - reduce_max(x, {1}, kKeepDims)), 1);
  const Value total = reduce_max(ends, {1}, kKeepDims);
  const Value draws = random_uniform(key, {x.shape()[0], count}, DType::kF64) * total;
  return sum(cast(less_equal(unsqueeze(ends, {1}), unsqueeze(draws, {2})), DType::kI64), {2});
}

}  // namespace cinter::ops
