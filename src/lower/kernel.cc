#include "lower/kernel.h"

#include <utility>

#include "base/error.h"
#include "cost/attention.h"
#include "fusion/compute_dag.h"
#include "fusion/shared_axes.h"
#include "lower/cpu/attention.h"
#include "lower/cpu/block_matmul.h"
#include "lower/cpu/tiling.h"
#include "lower/gpu/tiling.h"
#include "lower/sequential.h"
#include "schedule/lower.h"

namespace cinter::lower {

using namespace fusion;

GroupKernels lower_group(const Program& group, const Target& target, std::string name,
                         const Choices& choices, const Views& views) {
  if (group.outputs.empty()) fail("a fusion needs an output");
  if (is_sequential(group)) return {{lower_sequential(group, target, std::move(name))}};
  if (const auto attention = as_attention(group);
      attention && cost::suits_flash(*attention, target))
    return lower_attention(group, *attention, target, name, views);
  if (const auto matmul = as_block_matmul(group, target))
    return lower_block_matmul(group, *matmul, target, name, views);
  const ComputeDag dag = build_compute_dag(group, target, views);
  std::vector<te::Tensor> outputs;
  Dim work;
  for (const Stage& stage : dag.stages) {
    if (stage.output) outputs.push_back(stage.tensor);
    work += evaluations(stage) * (stage.matmul ? 1 : te::cost_of(stage.tensor));
  }
  te::Schedule schedule(outputs);
  const std::vector<SharedAxis> shared = find_shared_axes(dag);
  if (target.gpu) {
    schedule_blocks(schedule, dag, shared, target);
  } else {
    schedule_tiles(schedule, dag, shared, target, choices);
  }
  return {{{te::lower_loops(schedule, std::move(name), dag.arguments),
            floor_div(work, target.lanes(DType::kF32))}}};
}

}  // namespace cinter::lower
