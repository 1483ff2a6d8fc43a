#include "ops/recurrent.h"

#include "base/error.h"
#include "ops/attention.h"
#include "ops/ops.h"

namespace cinter::ops {
namespace {

Value linear(const Recurrence& layer, Value x, Value weights, Value bias) {
  if (layer.before_matmul) x = layer.before_matmul(x);
  const Value y = matmul(x, transpose(weights, {1, 0}));
  return bias ? y + broadcast_to(bias, y.shape()) : y;
}

/// What one step sees, inside the loop.
struct Cell {
  Body& body;
  const Recurrence& layer;
  Value projected;  ///< The input projection, for all gates.
  Values state;

  [[nodiscard]] const Dim& hidden() const { return state[0].shape()[1]; }
  [[nodiscard]] Value gate(Value all, int number) const {
    return slice(all, -1, hidden() * number, hidden());
  }
  /// The recurrent projection of `h`, for `count` gates starting at `first`.
  [[nodiscard]] Value recur(Value h, int first, int count) const {
    const auto rows = [&](Value all) {
      return all ? slice(body.capture(all), 0, hidden() * first, hidden() * count) : all;
    };
    return linear(layer, h, rows(layer.recurrent), rows(layer.recurrent_bias));
  }
};

Values run(const Recurrence& layer, int gates, const std::function<Values(const Cell&)>& update) {
  Builder& builder = layer.x.builder();
  for (const Value weights : {layer.weights, layer.recurrent}) {
    builder.require({weights.shape()[0], Guard::Relation::kEqual, layer.state[0].shape()[1] * gates,
                     "the weights don't fit the hidden size", ""});
  }
  const Dim& steps = layer.x.shape()[0];
  // One matmul for all steps, since the input projection does not depend on the state.
  Value projected = linear(layer, layer.x, layer.weights, layer.bias);
  if (layer.reverse) projected = flip(projected, 0);
  const Value lengths =
      layer.lengths ? unsqueeze(in_range(layer.lengths, steps + 1), {1}) : Value();

  Values results =
      repeat(builder, steps, layer.state, [&](Body& body, Value iteration, const Values& state) {
        Values next = update({body, layer, body.row(projected, iteration), state});
        if (!lengths) return Iteration{next, {next[0]}};
        const Value time =
            layer.reverse ? size_value(body.builder(), steps - 1) - iteration : iteration;
        const Value live = broadcast_to(less(time, body.capture(lengths)), next[0].shape());
        const Value output = where(live, next[0], 0);
        for (std::size_t i = 0; i < next.size(); ++i) next[i] = where(live, next[i], state[i]);
        return Iteration{next, {output}};
      });
  if (layer.reverse) results.back() = flip(results.back(), 0);
  return results;
}

}  // namespace

Values rnn(const Recurrence& layer, const Activation& f) {
  return run(layer, 1,
             [&](const Cell& c) { return Values{f(c.projected + c.recur(c.state[0], 0, 1))}; });
}

Values gru(const Recurrence& layer, const Activation& f, const Activation& g, bool reset_last) {
  return run(layer, 3, [&](const Cell& c) {
    const Value h = c.state[0];
    const Value shares = c.recur(h, 0, reset_last ? 3 : 2);
    const Value update = f(c.gate(c.projected, 0) + c.gate(shares, 0));
    const Value reset = f(c.gate(c.projected, 1) + c.gate(shares, 1));
    const Value kept = reset_last ? reset * c.gate(shares, 2) : c.recur(reset * h, 2, 1);
    return Values{(1 - update) * g(c.gate(c.projected, 2) + kept) + update * h};
  });
}

Values lstm(const Recurrence& layer, const LstmCell& cell) {
  return run(layer, 4, [&](const Cell& c) {
    const Value sums = c.projected + c.recur(c.state[0], 0, 4);
    const auto gate = [&](int number, Value memory) {
      const Value sum = c.gate(sums, number);
      return cell.f(cell.peepholes ? sum + c.gate(c.body.capture(cell.peepholes), number) * memory
                                   : sum);
    };
    const Value input = gate(0, c.state[1]);
    const Value forget = cell.forgets_what_it_inputs ? 1 - input : gate(2, c.state[1]);
    const Value memory = forget * c.state[1] + input * cell.g(c.gate(sums, 3));
    return Values{gate(1, memory) * cell.h(memory), memory};
  });
}

Values linear_attention(const LinearAttention& layer) {
  const auto step = [&](Body& body, Value iteration, const Values& carried) {
    const auto now = [&](Value x) { return body.row(x, iteration, 1); };
    const Value key = unsqueeze(now(layer.keys), {-1});
    Value state = layer.decay ? carried[0] * unsqueeze(exp(now(layer.decay)), {-1}) : carried[0];
    Value value = now(layer.values);
    if (layer.rate) value = now(layer.rate) * (value - sum(state * key, {-2}));
    state = state + key * unsqueeze(value, {-2});
    Iteration next{{state}, {matmul(now(layer.queries), state)}};
    if (layer.keeps_states) next.rows.push_back(state);
    return next;
  };
  Values results = repeat(layer.keys.builder(), layer.keys.shape()[1], {layer.state}, step);
  for (Value& stack : std::span(results).subspan(1)) stack = move_axis(stack, 0, 1);
  return results;
}

}  // namespace cinter::ops
