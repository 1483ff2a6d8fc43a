#pragma once

#include <span>
#include <vector>

#include "cinter/options.h"
#include "fusion/group.h"
#include "graph/program.h"
#include "lower/kernel.h"
#include "runtime/plan.h"

namespace cinter::lower {

struct Lowered {
  plan::Plan plan;
  std::vector<Kernel> kernels;  ///< In the order of `plan.kernels`. Identical groups share one.

  [[nodiscard]] std::vector<loop::Function> functions() const;
};

/// Gives a `prepare` and a `main` to plan instead, in which the kernels keep those names.
using Revision = std::function<std::pair<Program, Program>(const fusion::KernelNames&)>;

/// Turns two fused programs into a plan. The last inputs of `main` are the outputs of `prepare`.
/// Outside their fusions, both have only opaque ops, constants and reshapes.
[[nodiscard]] Lowered make_plan(const Program& prepare, const Program& main, const Target& target,
                                std::span<const LoopPass> passes = {},
                                const Revision& revise = nullptr);

/// A plan with an input or an output for each parameter of `function`, in order. A size `n` is an
/// input of type bool[n, 0], and the inputs end with such a one for each axis of each output.
[[nodiscard]] Lowered make_plan(const loop::Function& function, const Target& target);

}  // namespace cinter::lower
