// Matmuls, norms and recurrent layers.

#include <algorithm>
#include <array>

#include "import/paddle/table.h"
#include "ops/einsum.h"
#include "ops/recurrent.h"

namespace cinter::paddle_import {
namespace {

using namespace ops;

Outputs convert_matmul(Call& call) {
  const auto factor = [&](std::string_view name, std::string_view transposes) {
    const Value x = call.tensor(name);
    return call.flag(transposes) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  call.expect("head_number", 1);
  const Value y = matmul(factor("x", "transpose_x"), factor("y", "transpose_y"));
  const double alpha = call.real("alpha", 1);
  return alpha == 1 ? y : y * alpha;
}

/// Paddle's builds for CUDA write this in place of a matmul and an add.
Outputs convert_linear(Call& call) {
  const Value weight = call.tensor("weight");
  expect_rank(weight, 2, "the weight");
  return matmul(call.tensor(), call.flag("transpose_weight") ? move_axis(weight, 0, 1) : weight) +
         call.tensor("bias");
}

Outputs convert_addmm(Call& call) {
  return call.tensor("addend") * call.real("beta", 1) +
         matmul(call.tensor("x"), call.tensor("y")) * call.real("alpha", 1);
}

Outputs convert_dot(Call& call) { return sum(call.tensor("x") * call.tensor("y"), {-1}); }

/// The legacy matmul, which flattens both operands to matrices.
Outputs convert_mul(Call& call) {
  const Value x = call.tensor("x");
  const Value y = call.tensor("y");
  const int rows = normalize_axis(call.integer("x_num_col_dims", 1), x.rank());
  const int inner = normalize_axis(call.integer("y_num_col_dims", 1), y.rank());
  Shape shape(x.shape().begin(), x.shape().begin() + rows);
  shape.insert(shape.end(), y.shape().begin() + inner, y.shape().end());
  return reshape(matmul(flatten(x, rows), flatten(y, inner)), shape);
}

Outputs convert_einsum(Call& call) { return einsum(call.text("equation"), call.list()); }

/// `norm(x, gain, bias, epsilon)`, where `x` has its channels first.
template <class Norm>
Value over_channels(Call& call, Norm norm) {
  const bool last = call.channels_last();
  expect_rank_at_least(call.tensor(), 2, "the input");
  const Value x = last ? move_axis(call.tensor(), -1, 1) : call.tensor();
  const Value gain = call.optional_tensor("scale");
  const Value y = norm(x, gain ? gain : broadcast_to(scalar_like(x, 1), {x.shape()[1]}),
                       call.optional_tensor("bias"), call.real("epsilon", 1e-5));
  return last ? move_axis(y, 1, -1) : y;
}

Outputs convert_batch_norm(Call& call) {
  call.ignore("momentum trainable_statistics use_global_stats");
  if (!call.flag("use_global_stats") &&
      (!call.flag("is_test") || call.flag("trainable_statistics")))
    fail("it is in training mode: export after eval()");
  return over_channels(call, [&](Value x, Value gain, Value bias, double epsilon) {
    return batch_norm(x, gain, bias, call.tensor("mean"), call.tensor("variance"), epsilon);
  });
}

Outputs convert_instance_norm(Call& call) { return over_channels(call, instance_norm); }

Outputs convert_group_norm(Call& call) {
  return over_channels(call, [&](Value x, Value gain, Value bias, double epsilon) {
    return group_norm(x, call.integer("groups"), gain, bias, epsilon);
  });
}

Outputs convert_layer_norm(Call& call) {
  const Value x = call.tensor();
  const int first = normalize_axis(call.integer("begin_norm_axis", 1), x.rank());
  const auto parameter = [&](std::string_view name, Value otherwise) {
    const Value flat = call.optional_tensor(name);
    return flat ? reshape(flat, {x.shape().begin() + first, x.shape().end()}) : otherwise;
  };
  return layer_norm(x, axes_from(first, x.rank()), parameter("scale", scalar_like(x, 1)),
                    parameter("bias", {}), call.real("epsilon", 1e-5));
}

struct Cell {
  Values (*run)(const Recurrence&);
  std::vector<int> gates;  ///< Where Paddle has each of ours.
  std::size_t states = 1;
};

Cell cell_of(Call& call) {
  return call.choice<Cell>(
      "mode",
      {{"LSTM",
        {[](const Recurrence& r) { return lstm(r, {sigmoid, tanh, tanh, {}}); }, {0, 3, 1, 2}, 2}},
       {"GRU", {[](const Recurrence& r) { return gru(r, sigmoid, tanh, true); }, {1, 0, 2}}},
       {"RNN_TANH", {[](const Recurrence& r) { return rnn(r, tanh); }, {0}}},
       {"RNN_RELU", {[](const Recurrence& r) { return rnn(r, relu); }, {0}}}});
}

Value in_our_order(Value weights, int rank, const Cell& cell) {
  expect_rank(weights, rank, "a weight");
  const Dim hidden = floor_div(weights.shape()[0], std::ssize(cell.gates));
  const Values theirs = split(weights, 0, Shape(cell.gates.size(), hidden));
  Values ours;
  for (const int gate : cell.gates) ours.push_back(theirs[gate]);
  return concat(ours, 0);
}

/// The weights are two matrices for each direction of each layer, and then as many biases.
Outputs convert_rnn(Call& call) {
  call.ignore("dropout_state hidden_size input_size seed");
  if (call.real("dropout_prob", 0) != 0 && !call.flag("is_test"))
    fail("it is in training mode: export after eval()");
  const Cell cell = cell_of(call);
  const Values weights = call.list("weightlist");
  const Values initial = call.list("prestate");
  const int64_t directions = call.flag("is_bidirec") ? 2 : 1;
  const int64_t layers = call.integer("num_layers", 1);
  const int64_t count = std::ssize(weights) / 4;
  if (weights.size() % (4 * directions) != 0 || count / directions != layers)
    fail("{} weights don't fit {} layers of {} directions", weights.size(), layers, directions);
  if (initial.size() != cell.states) fail("it needs {} states", cell.states);
  for (const Value state : initial) expect_rank(state, 3, "a state");
  Value x = call.tensor();
  expect_rank(x, 3, "the input");

  std::vector<Values> last(cell.states);
  Values outputs;
  for (int64_t i = 0; i < count; ++i) {
    Recurrence layer{x,
                     in_our_order(weights[2 * i], 2, cell),
                     in_our_order(weights[2 * i + 1], 2, cell),
                     in_our_order(weights[2 * (count + i)], 1, cell),
                     in_our_order(weights[2 * (count + i) + 1], 1, cell),
                     call.optional_tensor("sequencelength"),
                     {},
                     i % directions == 1};
    for (const Value state : initial) layer.state.push_back(squeeze(slice(state, 0, i, 1), {0}));
    const Values results = cell.run(layer);
    for (std::size_t s = 0; s < cell.states; ++s) last[s].push_back(unsqueeze(results[s], {0}));
    outputs.push_back(results.back());
    if (std::ssize(outputs) == directions) x = concat(std::exchange(outputs, {}), -1);
  }
  Values states;
  for (const Values& parts : last) states.push_back(concat(parts, 0));
  return std::vector<Values>{{x}, {}, states};
}

constexpr auto kConverters = std::to_array<Converter>({
    {"addmm", convert_addmm, "addend x y"},
    {"batch_norm", convert_batch_norm, "x mean variance scale bias"},
    {"bmm", convert_matmul, "x y"},
    {"dot", convert_dot, "x y"},
    {"einsum", convert_einsum},
    {"group_norm", convert_group_norm, "x scale bias"},
    {"instance_norm", convert_instance_norm, "x scale bias"},
    {"layer_norm", convert_layer_norm, "x scale bias"},
    {"linear_v2", convert_linear, "x weight bias"},
    {"matmul", convert_matmul, "x y"},
    {"mul", convert_mul, "x y"},
    {"mv", convert_matmul, "x y"},
    {"rnn", convert_rnn, "x prestate weightlist sequencelength dropout_state",
     "out dropoutstate state"},
});

}  // namespace

Converters layer_converters() { return kConverters; }

}  // namespace cinter::paddle_import
