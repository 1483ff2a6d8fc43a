#pragma once

#include <map>
#include <span>

#include "runtime/first_state.h"
#include "runtime/state_buffer.h"
#include "standalone/call.h"

namespace cinter::standalone {

/// As `cinter::Session`, over the C API's arrays of tensors.
class Session {
 public:
  Session(const Executable& model, std::span<const CinterState> state);

  /// It changes the state only if it succeeds.
  void run(const CinterTensor* given, CinterTensor* buffers);
  void reset() { state_.clear(); }

 private:
  using State = std::map<int, StateBuffer>;

  [[nodiscard]] FirstState first_state(const NamedTensors& feeds) const;
  void run_once(const NamedTensors& feeds, const NamedTensors& zeros, CinterTensor* buffers);

  const Executable& model_;
  const plan::Procedure& main_;
  std::map<int, int> outputs_;  ///< For each input that is state.
  State state_;                 ///< By input.
};

}  // namespace cinter::standalone
