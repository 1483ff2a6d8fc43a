#include "lower/kernel.h"

#include <utility>

#include "base/error.h"
#include "cost/attention.h"
#include "fusion/compute_dag.h"
#include "fusion/shared_axes.h"
#include "loop/unswitch.h"
#include "lower/attention.h"
#include "lower/cpu/bands.h"
#include "lower/cpu/block_matmul.h"
#include "lower/cpu/tiling.h"
#include "lower/cpu/winograd_tiling.h"
#include "lower/gpu/tiling.h"
#include "lower/scan.h"
#include "lower/scatter.h"
#include "schedule/lower.h"

namespace cinter::lower {

using namespace fusion;

bool is_sequential(const Program& group) {
  if (group.nodes.size() != 1 || group.outputs.size() != 1) return false;
  const Node& node = group.nodes.front();
  return (node.as<op::Scatter>() || (node.as<op::Scan>() && group.inputs.size() == 1)) &&
         group.outputs[0].value == node.results[0];
}

GroupKernels lower_group(const Program& group, const Target& target, std::string name,
                         const Choices& choices, const Views& views) {
  if (group.outputs.empty()) fail("a fusion needs an output");
  if (is_sequential(group)) {
    const Node& node = group.nodes.front();
    const auto* scan = node.as<op::Scan>();
    return scan ? lower_scan(*scan, group.type(node.operands[0]), target, name)
                : lower_scatter(group, target, name);
  }
  if (const auto attention = as_attention(group);
      attention && cost::suits_flash(*attention, target))
    return lower_attention(group, *attention, target, name, views);
  if (const auto matmul = as_block_matmul(group, target))
    return lower_block_matmul(group, *matmul, target, name, views);
  if (const auto bands = cost::plan_bands(group, target, choices))
    return {{lower_bands(group, *bands, target, std::move(name), views)}};
  const ComputeDag dag = build_compute_dag(group, target, views);
  std::vector<te::Tensor> outputs;
  Dim work;
  for (const Stage& stage : dag.stages) {
    if (stage.output) outputs.push_back(stage.tensor);
    work += evaluations(stage) * (stage.matmul ? 1 : te::cost_of(stage.tensor));
  }
  te::Schedule schedule(outputs);
  if (target.gpu) {
    schedule_blocks(schedule, dag, find_shared_axes(dag), target);
  } else if (const auto winograd = cost::plan_winograd(group, dag, target)) {
    schedule_winograd(schedule, dag, *winograd, target);
  } else {
    schedule_tiles(schedule, dag, find_shared_axes(dag), target, choices);
  }
  loop::Function function = te::lower_loops(schedule, std::move(name), dag.arguments);
  if (!target.gpu) loop::unswitch_padding(function.body);
  return {{{std::move(function), floor_div(work, target.lanes(DType::kF32))}}};
}

}  // namespace cinter::lower
