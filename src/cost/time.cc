#include "cost/time.h"

#include <algorithm>

#include "base/dim_bounds.h"
#include "fusion/shared_axes.h"

namespace cinter::cost {
namespace {

using namespace fusion;

// These are nominal. `./dev trials estimates` shows how near the estimates come.
constexpr double kCyclesInASecond = 3e9;
constexpr double kCyclesToLaunch = 3000;
/// Of the ops that `loop::cost_of` counts, loads included.
constexpr double kVectorOpsInACycle = 2;
/// What a core moves in a cycle. Weights have left the caches by the time that a run needs them.
constexpr double kBytesFromCache = 16;
constexpr double kBytesFromMemory = 6;

double count(const Dim& size) { return static_cast<double>(estimate(size)); }

double cycles_of(const Stage& stage, const Target& target) {
  const double lanes = target.lanes(DType::kF32);
  if (!stage.matmul) {
    const auto ops = static_cast<double>(loop::cost_of(stage.tensor->body) + 1);
    return count(evaluations(stage)) * ops / lanes / kVectorOpsInACycle;
  }
  // The last vector of a row takes as long however few of its lanes are in use.
  const Dim& columns = stage.matmul->columns.extent();
  const int vector = target.lanes(stage.tensor->type.dtype);
  const double terms =
      count(evaluations(stage)) / std::max(count(columns), 1.0) * count(ceil_div(columns, vector));
  const MmaInstruction* instruction = stage.matmul->kernel.instruction;
  return instruction ? terms / (instruction->k * instruction->rate) : terms;
}

/// The arguments that hold packed weights.
bool is_weights(const ComputeDag& dag, const loop::Buffer& argument) {
  return std::ranges::any_of(dag.stages, [&](const Stage& stage) {
    return stage.matmul && stage.matmul->panels.buffer == argument;
  });
}

/// A gather or a slice reads no more of a large argument than its stages evaluate.
double bytes_of(const ComputeDag& dag, const loop::Buffer& argument) {
  double accesses = 0;
  for (const Stage& stage : dag.stages) {
    const auto reads = std::ranges::count(loop::loads_in(loop::usual_path(stage.tensor->body)),
                                          argument, &loop::Load::buffer);
    const bool writes = stage.output && stage.output->buffer == argument;
    accesses += count(evaluations(stage)) * static_cast<double>(reads + (writes ? 1 : 0));
  }
  return std::min(accesses, count(argument->type.size())) *
         static_cast<double>(size_of(argument->type.dtype));
}

}  // namespace

double estimate_seconds(const Program& group, const Target& target, int threads) {
  const ComputeDag dag = build_compute_dag(group, target);
  double computing = 0;
  for (const Stage& stage : dag.stages) computing += cycles_of(stage, target);
  double moving = 0;
  for (const loop::Buffer& argument : dag.arguments) {
    const double bytes = bytes_of(dag, argument);
    const bool is_cached =
        !is_weights(dag, argument) && bytes < static_cast<double>(target.l3_bytes) / 4;
    moving += bytes / (is_cached ? kBytesFromCache : kBytesFromMemory);
  }
  double tiles = 1;
  for (const SharedAxis& axis : find_shared_axes(dag)) tiles *= count(axis.extent);
  // Prefetching hides most of the shorter of the two behind the longer.
  const double cycles = std::max(computing, moving) + std::min(computing, moving) / 3;
  return (kCyclesToLaunch + cycles / std::clamp<double>(tiles, 1, threads)) / kCyclesInASecond;
}

}  // namespace cinter::cost
