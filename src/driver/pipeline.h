#pragma once

#include "base/target.h"
#include "cinter/options.h"
#include "graph/program.h"
#include "lower/planner.h"
#include "passes/fuse.h"
#include "passes/precision.h"
#include "passes/weights.h"

namespace cinter {

/// A program at each stage on its way to loops. All back ends share them.
struct Compilation {
  Target target;
  Program graph;          ///< Optimised, and still the same for every target.
  passes::Phases groups;  ///< Fused.
  lower::Lowered lowered;
  passes::Refusals refusals = {};
};

/// A last pass over the fused programs.
using Instrument =
    std::function<passes::Phases(const passes::Phases&, const Target&, const fusion::KernelNames&)>;

[[nodiscard]] bool is_for_gpu(const Options& options);

/// What bf16 rounds depends on the CPU's instructions. By default they are the host's.
[[nodiscard]] passes::Precision precision_of(const Options& options, const Target* cpu = nullptr);

[[nodiscard]] Program optimize(Program program, const Options& options = {});

[[nodiscard]] Compilation lower_to_loops(Program program, const Target& target,
                                         const Options& options = {},
                                         const Instrument& instrument = nullptr);

}  // namespace cinter
