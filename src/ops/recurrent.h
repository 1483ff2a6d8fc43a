#pragma once

#include <functional>

#include "ops/control.h"

namespace cinter::ops {

using Activation = std::function<Value(Value)>;

/// One direction of a recurrent layer. An optional part may be absent.
struct Recurrence {
  Value x;               ///< [steps, batch, features].
  Value weights;         ///< [gates * hidden, features].
  Value recurrent;       ///< [gates * hidden, hidden].
  Value bias;            ///< Optional, [gates * hidden]. It goes with `weights`.
  Value recurrent_bias;  ///< Optional, likewise.
  /// Optional, [batch], each from 0 to `steps`. Past its length, a row's state stays and it gives
  /// 0.
  Value lengths;
  Values state;  ///< Each [batch, hidden]. The first is also what a step gives.
  bool reverse = false;
  /// Optional. Applied to the activations before each matmul, as a quantised layer needs.
  Activation before_matmul = {};
};

// Each gives the last state, and then [steps, batch, hidden].

[[nodiscard]] Values rnn(const Recurrence& layer, const Activation& f);

/// The gates are update, reset and new. `reset_last` applies the reset after the matmul, as ONNX's
/// linear_before_reset does.
[[nodiscard]] Values gru(const Recurrence& layer, const Activation& f, const Activation& g,
                         bool reset_last);

struct LstmCell {
  Activation f, g, h;
  Value peepholes;  ///< Optional, [3 * hidden], for the first three gates.
  bool forgets_what_it_inputs = false;
};

/// The gates are input, output, forget and cell. The state is (hidden, cell).
[[nodiscard]] Values lstm(const Recurrence& layer, const LstmCell& cell);

/// Attention whose past is one matrix for each head. An optional part may be absent.
struct LinearAttention {
  Value queries;  ///< [batch, steps, heads, group, width]. A group reads one head's state.
  Value keys;     ///< [batch, steps, heads, width].
  Value values;   ///< [batch, steps, heads, value width].
  Value state;    ///< [batch, heads, width, value width].
  Value decay;    ///< Optional, as logarithms that broadcast to the keys.
  /// Optional, [batch, steps, heads, 1]. With it, the state is updated by the delta rule.
  Value rate;
  bool keeps_states = false;
};

/// Gives the last state, [batch, steps, heads, group, value width], and if asked for, each state.
[[nodiscard]] Values linear_attention(const LinearAttention& layer);

}  // namespace cinter::ops
