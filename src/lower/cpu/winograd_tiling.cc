#include "lower/cpu/winograd_tiling.h"

#include <algorithm>

#include "base/dim_bounds.h"
#include "lower/cpu/matmul_schedule.h"
#include "lower/tile_grid.h"

namespace cinter::lower {
namespace {

using namespace fusion;

class WinogradTiler : TileGrid {
 public:
  WinogradTiler(te::Schedule& schedule, const ComputeDag& dag, const cost::WinogradPlan& plan,
                const Target& target)
      : TileGrid(schedule, dag, plan.shared, target), plan_(plan) {}

  void run() {
    for (int i = plan_.across + 1; i < std::ssize(shared_); ++i) sizes_[i] = kMaxDim + 1;
    sizes_[plan_.down] = plan_.height;
    sizes_[plan_.across] = plan_.width;
    attach_all(cut({}));
    const Stage& products = *plan_.products;
    for (const Stage& stage : dag_.stages) {
      if (!is_used(stage)) continue;
      nest_of(loops_of(stage)).flushes_subnormals = stage.may_flush;
      if (&stage == &products) {
        schedule_matmul(loops_of(stage), stage.matmul.value(), plan_.config, target_);
      } else if (!schedule_transform(stage)) {
        schedule_stage(loops_of(stage), tile_of(stage), target_);
      }
    }
    // A row of each patch is transformed just before its products, and then stays in the first
    // cache.
    const std::vector<loop::Load>& operands = nest_of(loops_of(products)).reads;
    const Stage* patches = dag_.stage_of(operands.front().buffer);
    if (patches) loops_of(*patches).compute_at(loops_of(products), products.tensor->axes.front());
  }

 private:
  /// A transform's results along one axis are sums of the same few vectors, with the factors of a
  /// table. So that axis goes innermost, where those vectors stay in the first cache.
  bool schedule_transform(const Stage& stage) {
    std::vector<Symbol> order = stage.tensor->axes;
    if (shared_[plan_.down].in.contains(&stage) || stage.tensor->reduction || order.size() < 2)
      return false;
    te::Stage& loops = loops_of(stage);
    const auto picks_factors = [&](const Symbol& axis) {
      return std::ranges::any_of(nest_of(loops).reads, [&](const loop::Load& read) {
        const Type& table = read.buffer->type;
        return table.rank() > 0 && table.size() == table.shape[0] &&
               depends_on(read.indices[0], axis);
      });
    };
    const int64_t lanes =
        int64_t{cost::natural_lanes(loops, target_)} * target_.vector_registers / 8;
    const te::Split channels = loops.split(order.back(), lanes);
    order.back() = channels.outer;
    const auto mixing = std::find_if(order.begin(), order.end() - 1, picks_factors);
    std::rotate(mixing, mixing + 1, order.end());
    order.push_back(channels.inner);
    loops.reorder(order).vectorize(channels.inner);
    return true;
  }

  const cost::WinogradPlan& plan_;
};

}  // namespace

void schedule_winograd(te::Schedule& schedule, const ComputeDag& dag,
                       const cost::WinogradPlan& plan, const Target& target) {
  WinogradTiler(schedule, dag, plan, target).run();
}

}  // namespace cinter::lower
