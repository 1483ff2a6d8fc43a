// Arithmetic, comparisons and activations.

#include <algorithm>
#include <array>
#include <numbers>

#include "import/paddle/table.h"
#include "ops/math.h"

namespace cinter::paddle_import {
namespace {

using namespace ops;

template <ScalarOp kOp>
Value unary_op(Value x) {
  return apply(kOp, {x});
}

template <ScalarOp kOp>
Value binary_op(Value x, Value y) {
  return apply(kOp, {x, y});
}

template <Value (*kFunction)(Value)>
Outputs unary(Call& call) {
  return kFunction(call.tensor());
}

/// In the old format, `axis` is where the operand of lower rank starts in the other.
template <Value (*kFunction)(Value, Value)>
Outputs binary(Call& call) {
  Value x = call.tensor("x");
  Value y = call.tensor("y");
  const int64_t axis = call.integer("axis", -1);
  if (axis != -1 && x.rank() != y.rank()) {
    const int rank = std::max(x.rank(), y.rank());
    Value& lower = x.rank() < y.rank() ? x : y;
    if (axis < 0 || axis > rank - lower.rank())
      fail("{} can't start at axis {} of {}", to_string(lower.type()), axis, rank);
    lower = unsqueeze(lower, axes_from(lower.rank(), rank - static_cast<int>(axis)));
  }
  return kFunction(x, y);
}

template <ScalarOp kOp>
constexpr auto kUnary = unary<unary_op<kOp>>;
template <ScalarOp kOp>
constexpr auto kBinary = binary<binary_op<kOp>>;

template <ScalarOp kOp>
Value logical(Value x, Value y) {
  return apply(kOp, {cast(x, DType::kBool), cast(y, DType::kBool)});
}

Value logical_not(Value x) { return ~cast(x, DType::kBool); }
Value is_finite(Value x) { return ~(is_nan(x) | is_inf(x)); }
Value log2(Value x) { return log_to_base(x, 2); }
Value log10(Value x) { return log_to_base(x, 10); }
Value log_sigmoid(Value x) { return -softplus(-x); }
Value reciprocal(Value x) { return 1 / x; }
Value square(Value x) { return x * x; }

/// Halves go to the even integer since Paddle 3.1, and went away from zero before.
Outputs convert_round(Call& call) {
  const Value x = call.tensor();
  if (!is_float(x.dtype())) return x;
  const Value even = apply(ScalarOp::kRound, {x});
  if (!call.is_older_than({3, 1})) return even;
  return where(equal(abs(x - even), 0.5), x + sign(x) * 0.5, even);
}

Outputs convert_scale(Call& call) {
  const Value x = call.tensor();
  const auto step = [&](ScalarOp op, Value y, std::string_view name, int64_t neutral) {
    if (!call.has(name)) return y;
    const Value by = call.scalar(name, y.dtype());
    return uniform_value(by) == Scalar::from_int(y.dtype(), neutral) ? y : apply(op, {y, by});
  };
  const auto times = [&](Value y) { return step(ScalarOp::kMul, y, "scale", 1); };
  const auto plus = [&](Value y) { return step(ScalarOp::kAdd, y, "bias", 0); };
  return implicit_cast(
      call.flag("bias_after_scale", true) ? plus(times(widen(x))) : times(plus(widen(x))),
      x.dtype());
}

Outputs convert_pow(Call& call) {
  const Value x = call.tensor();
  return pow(x, call.scalar("y", x.dtype()));
}

Outputs convert_clip(Call& call) {
  const Value x = call.tensor();
  return clip(x, call.scalar("min", x.dtype()), call.scalar("max", x.dtype()));
}

Outputs convert_where(Call& call) {
  return where(call.tensor("condition"), call.tensor("x"), call.tensor("y"));
}

Outputs convert_lerp(Call& call) {
  return call.tensor("x") + call.tensor("weight") * (call.tensor("y") - call.tensor("x"));
}

Outputs convert_add_n(Call& call) {
  Value total;
  for (const Value x : call.list()) total = total ? call.site().with_short_sizes(total + x) : x;
  return total;
}

Outputs convert_cast(Call& call) { return cast(call.tensor(), call.dtype()); }

Outputs convert_celu(Call& call) { return celu(call.tensor(), call.real("alpha", 1)); }
Outputs convert_elu(Call& call) { return elu(call.tensor(), call.real("alpha", 1)); }
Outputs convert_swish(Call& call) { return silu(call.tensor(), call.real("beta", 1)); }
Outputs convert_relu6(Call& call) { return clip(call.tensor(), 0, call.real("threshold", 6)); }

Outputs convert_selu(Call& call) {
  return elu(call.tensor(), call.real("alpha")) * call.real("scale");
}

Outputs convert_gelu(Call& call) {
  return (call.flag("approximate") ? gelu_tanh : gelu)(call.tensor());
}

Outputs convert_hardsigmoid(Call& call) {
  return hard_sigmoid(call.tensor(), call.real("slope", 0.2), call.real("offset", 0.5));
}

Outputs convert_hardswish(Call& call) {
  call.expect("threshold", 6);
  call.expect("scale", 6);
  call.expect("offset", 3);
  return hard_swish(call.tensor());
}

Outputs convert_hardtanh(Call& call) {
  return clip(call.tensor(), call.real("t_min"), call.real("t_max"));
}

Outputs convert_leaky_relu(Call& call) {
  const Value x = call.tensor();
  return leaky_relu(x, call.scalar("negative_slope", x.dtype()));
}

Outputs convert_mish(Call& call) {
  call.expect("lambda", 20);
  return mish(call.tensor());
}

Outputs convert_softplus(Call& call) {
  const Value x = call.tensor();
  const double beta = call.real("beta", 1);
  return where(greater(x * beta, call.real("threshold", 20)), x, softplus(x * beta) / beta);
}

Outputs convert_prelu(Call& call) {
  const Value x = call.tensor();
  const Value slope = call.tensor("alpha");
  const bool channels_last = call.channels_last();
  if (call.choice<bool>("mode", {{"all", true}, {"channel", false}}))
    return leaky_relu(x, reshape(slope, {}));
  expect_rank_at_least(x, 2, "the input");
  Shape shape(channels_last ? 1 : x.rank() - 1, 1);
  shape[0] = slope.type().size();
  return leaky_relu(x, broadcast_to(reshape(slope, shape), x.shape()));
}

Outputs convert_dropout(Call& call) {
  call.ignore("seed fix_seed");
  const double share = call.real("p", 0.5);
  if (!call.flag("is_test") && share != 0) fail("it is in training mode: export after eval()");
  const bool scales =
      call.choice<bool>("mode", {{"downgrade_in_infer", true}, {"upscale_in_train", false}});
  return scales ? call.tensor() * (1 - share) : call.tensor();
}

Outputs convert_increment(Call& call) {
  const Value x = call.tensor();
  return x + call.scalar("value", x.dtype());
}

Outputs convert_masked_fill(Call& call) {
  const Value x = call.tensor();
  return where(call.tensor("mask"), cast(call.tensor("value"), x.dtype()), x);
}

Outputs convert_swiglu(Call& call) {
  const Value x = call.tensor();
  if (call.has("y")) return silu(x) * call.tensor("y");
  expect_rank_at_least(x, 1, "the input");
  const Values halves = split(x, -1, Shape(2, floor_div(x.shape().back(), 2)));
  return silu(halves[0]) * halves[1];
}

constexpr auto kConverters = std::to_array<Converter>({
    {"abs", unary<abs>},
    {"add", kBinary<ScalarOp::kAdd>, "x y"},
    {"add_n", convert_add_n},
    {"bitwise_and", kBinary<ScalarOp::kAnd>, "x y"},
    {"bitwise_not", kUnary<ScalarOp::kNot>},
    {"bitwise_or", kBinary<ScalarOp::kOr>, "x y"},
    {"bitwise_xor", kBinary<ScalarOp::kXor>, "x y"},
    {"cast", convert_cast},
    {"ceil", unary<ceil>},
    {"celu", convert_celu},
    {"clip", convert_clip, "x min max"},
    {"divide", kBinary<ScalarOp::kDiv>, "x y"},
    {"dropout", convert_dropout, "x seed p"},
    {"elementwise_pow", binary<pow>, "x y"},
    {"elu", convert_elu},
    {"equal", binary<equal>, "x y"},
    {"floor", unary<floor>},
    {"floor_divide", binary<floor_divide>, "x y"},
    {"gelu", convert_gelu},
    {"greater_equal", binary<greater_equal>, "x y"},
    {"greater_than", binary<greater>, "x y"},
    {"hardsigmoid", convert_hardsigmoid},
    {"hardswish", convert_hardswish},
    {"hardtanh", convert_hardtanh},
    {"increment", convert_increment},
    {"isfinite", unary<is_finite>},
    {"isinf", unary<is_inf>},
    {"isnan", unary<is_nan>},
    {"leaky_relu", convert_leaky_relu},
    {"lerp", convert_lerp, "x y weight"},
    {"less_equal", binary<less_equal>, "x y"},
    {"less_than", binary<less>, "x y"},
    {"log10", unary<log10>},
    {"log2", unary<log2>},
    {"logical_and", binary<logical<ScalarOp::kAnd>>, "x y"},
    {"logical_not", unary<logical_not>},
    {"logical_or", binary<logical<ScalarOp::kOr>>, "x y"},
    {"logical_xor", binary<logical<ScalarOp::kXor>>, "x y"},
    {"logsigmoid", unary<log_sigmoid>},
    {"masked_fill", convert_masked_fill, "x mask value"},
    {"maximum", binary<maximum>, "x y"},
    {"minimum", binary<minimum>, "x y"},
    {"mish", convert_mish},
    {"multiply", kBinary<ScalarOp::kMul>, "x y"},
    {"not_equal", binary<not_equal>, "x y"},
    {"pow", convert_pow},
    {"prelu", convert_prelu, "x alpha"},
    {"reciprocal", unary<reciprocal>},
    {"relu", unary<relu>},
    {"relu6", convert_relu6},
    {"remainder", binary<floored_mod>, "x y"},
    {"round", convert_round},
    {"rsqrt", unary<rsqrt>},
    {"scale", convert_scale, "x scale"},
    {"selu", convert_selu},
    {"sigmoid", unary<sigmoid>},
    {"sign", unary<sign>},
    {"silu", convert_swish},
    {"softplus", convert_softplus},
    {"softsign", unary<softsign>},
    {"sqrt", unary<sqrt>},
    {"square", unary<square>},
    {"subtract", kBinary<ScalarOp::kSub>, "x y"},
    {"swiglu", convert_swiglu, "x y"},
    {"swish", convert_swish},
    {"where", convert_where, "condition x y"},
});

/// Paddle names the functions of <math.h> as C does.
Outputs convert_libm(Call& call) {
  return apply(scalar_op_named(call.operation().type).value(), {call.tensor()});
}

}  // namespace

Converters elementwise_converters() {
  static const std::vector<Converter> all = [] {
    std::vector<Converter> rows(kConverters.begin(), kConverters.end());
    for (const ScalarOpInfo& row : kScalarOps) {
      if (row.function) rows.push_back({row.name, convert_libm});
    }
    return rows;
  }();
  return all;
}

}  // namespace cinter::paddle_import
