#include "schedule/nest.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace cinter::te {

struct Internals {
  static Nest& nest(const Stage& stage) { return *stage.nest_; }
  static std::list<Stage>& stages(Schedule& schedule) { return schedule.stages_; }
};

const Nest& nest_of(const Stage& stage) { return Internals::nest(stage); }

Nest& nest_of(Stage& stage) {
  Nest& nest = Internals::nest(stage);
  if (nest.is_inlined) fail("'{}' is inlined, so it has no loops", nest.name);
  return nest;
}

Stage& add_stage(Schedule& schedule, Nest nest, const Stage* before) {
  std::list<Stage>& stages = Internals::stages(schedule);
  const auto place =
      std::ranges::find_if(stages, [&](const Stage& stage) { return &stage == before; });
  return *stages.emplace(place, std::move(nest));
}

Nest::Nest(std::vector<Symbol> axes, std::vector<loop::Load> demands)
    : name("tiles"), axes(std::move(axes)), reads(std::move(demands)) {
  for (const Symbol& axis : this->axes) loops.push_back({axis});
}

Nest::Nest(const Tensor& tensor) : name(tensor->name), tensor(tensor), axes(tensor->axes) {
  if (tensor->call) {
    for (const Tensor& input : tensor->call->inputs)
      reads.push_back({input, as_indices(axes_over(input->type.shape, "all"))});
    return;
  }
  set_body(tensor->body);
  reduction = tensor->reduction.value_or(Reduction{});
  for (const Symbol& axis : axes) loops.push_back({axis});
  for (const Symbol& axis : reduction.axes) loops.push_back({axis, true});
}

void Nest::set_body(Expr formula) {
  body = std::move(formula);
  reads = loop::loads_in(body);
}

bool Nest::reads_from(const Buffer& buffer) const {
  return std::ranges::count(reads, buffer, &loop::Load::buffer) > 0;
}

int Nest::depth_of(const Symbol& index) const {
  const auto found = std::ranges::find(loops, index, &Loop::index);
  if (found == loops.end()) fail("'{}' has no loop '{}'", name, index.name());
  return static_cast<int>(found - loops.begin());
}

int Nest::depth_of_plain(const Symbol& index) const {
  const int depth = depth_of(index);
  const Loop& loop = loops[depth];
  if (loop.kind != loop::LoopKind::kSerial || loop.caches_writes || !loop.prefetches.empty()) {
    fail("'{}' of '{}' is already scheduled: split and fuse first", index.name(), name);
  }
  return depth;
}

Nest together(std::vector<Symbol> axes, const std::vector<Member>& members) {
  std::vector<loop::Load> demands;
  for (const auto& [tensor, own_axes] : members) {
    std::vector<Dim> indices;
    for (const Symbol& axis : tensor->axes) {
      const auto common = std::ranges::find(own_axes, axis);
      indices.emplace_back(common == own_axes.end() ? Symbol::index("all", axis.extent())
                                                    : axes[common - own_axes.begin()]);
    }
    demands.push_back({tensor, std::move(indices)});
  }
  return {std::move(axes), std::move(demands)};
}

}  // namespace cinter::te
