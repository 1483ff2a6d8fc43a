// The hardware prefetches only while a loop reads, and only within a page. That leaves two gaps.
//
// The stages of a softmax take turns: one waits on memory for a row, the next only computes, and
// the last waits to write. So the one that computes fetches for the others, element by element:
//
//     for j: top = max(top, x[i, j])
//     for j: e[j] = exp(x[i, j] - top);  prefetch x[i + 1, j];  prefetch y[i, j]
//     for j: y[i, j] = e[j] / total
//
// And a tile of columns leaves a page at each row, so it fetches some rows ahead.

#include "lower/cpu/prefetching.h"

#include <algorithm>
#include <set>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "lower/tile_grid.h"

namespace cinter::lower {
namespace {

using namespace fusion;

/// A place in an argument, in terms of a stage's axes.
struct Touch {
  loop::Buffer buffer;
  Dim position;
};

std::vector<Symbol> all_axes(const Stage& stage) {
  std::vector<Symbol> axes = stage.tensor->axes;
  if (const auto& reduction = stage.tensor->reduction)
    axes.insert(axes.end(), reduction->axes.begin(), reduction->axes.end());
  return axes;
}

class Prefetcher {
 public:
  Prefetcher(te::Schedule& schedule, const ComputeDag& dag, const std::vector<SharedAxis>& shared,
             const Target& target)
      : schedule_(schedule), dag_(dag), shared_(shared), target_(target) {
    for (const Stage& stage : dag.stages) {
      if (computes(schedule, stage)) stages_.push_back(&stage);
    }
  }

  void while_computing(int64_t tile_length) {
    // That of exp. A norm's stages are cheaper, and took 3% longer with prefetches.
    constexpr int64_t kLeastCost = 14;
    const auto weight = [](const Stage* stage) {
      return estimate(evaluations(*stage)) * te::cost_of(stage->tensor);
    };
    const Stage& host = *std::ranges::max(stages_, {}, weight);
    const std::vector<Symbol> own = all_axes(host);
    if (te::cost_of(host.tensor) < kLeastCost || own.empty() ||
        is_shared(shared_, host, own.back()))
      return;
    std::set<loop::Buffer> fetched;
    for (const Stage* stage : stages_) {
      const std::vector<Symbol> axes = all_axes(*stage);
      if (axes.empty() || extents_of(axes) != extents_of(own)) continue;
      Substitution there;
      for (std::size_t i = 0; i < axes.size(); ++i) {
        const bool steps = find_shared(shared_, *stage, axes[i]) + 1 == std::ssize(shared_);
        there.emplace(axes[i], own[i] + (steps && stage < &host ? tile_length : 0));
      }
      for (const auto& [buffer, position] : large_touches(*stage)) {
        if (stride_in(position, axes.back()) == Dim(1) && fetched.insert(buffer).second &&
            stage != &host)
          fetch(host, buffer, substitute(position, there));
      }
    }
  }

  void down_columns() {
    constexpr int64_t kRowsAhead = 16;  // From 8 to 32, 4,096 rows of 1,024 gained 7 to 10%.
    for (const Stage* stage : stages_) {
      const std::vector<Symbol> axes = all_axes(*stage);
      if (axes.size() != 2) continue;
      const bool is_first_tiled = is_shared(shared_, *stage, axes[0]);
      const Symbol& columns = axes[is_first_tiled ? 0 : 1];
      const Symbol& rows = axes[is_first_tiled ? 1 : 0];
      if (is_shared(shared_, *stage, rows) || !is_shared(shared_, *stage, columns)) continue;
      for (const auto& [buffer, position] : large_touches(*stage)) {
        if (stride_in(position, columns) == Dim(1) && depends_on(position, rows))
          fetch(*stage, buffer, substitute(position, {{rows, rows + kRowsAhead}}));
      }
    }
  }

 private:
  /// Of the arguments that don't stay in the second cache, but for outputs that are written past
  /// it.
  [[nodiscard]] std::vector<Touch> large_touches(const Stage& stage) const {
    std::vector<Touch> touches;
    for (const auto& [buffer, indices] : nest_of(schedule_[stage.tensor]).reads) {
      if (!dag_.stage_of(buffer)) touches.push_back({buffer, flatten(indices, buffer->type.shape)});
    }
    const auto bytes = [](const loop::Buffer& buffer) { return estimate(buffer->type.bytes()); };
    if (stage.output && (!loop::overflows(dag_.arguments, target_.l3_bytes) ||
                         bytes(stage.output->buffer) < loop::least_streamed(target_.l3_bytes)))
      touches.push_back({stage.output->buffer, stage.output->position});
    const std::vector<Symbol> axes = all_axes(stage);
    const auto comes_from_data = [&](const Symbol& x) {
      return x.is_index() && std::ranges::count(axes, x) == 0;
    };
    std::erase_if(touches, [&](const Touch& touch) {
      return bytes(touch.buffer) < target_.l2_bytes ||
             std::ranges::any_of(symbols_in(touch.position), comes_from_data);
    });
    return touches;
  }

  /// Before each of the stage's vectors, as many elements from `position` on.
  void fetch(const Stage& stage, const loop::Buffer& buffer, const Dim& position) {
    te::Stage& nest = schedule_[stage.tensor];
    const std::vector<te::Loop>& loops = nest_of(nest).loops;
    if (loops.size() < 2 || loops.back().kind != loop::LoopKind::kVector ||
        loops.end()[-2].kind != loop::LoopKind::kSerial)
      return;
    const int64_t lanes = range_of(loops.back().index.extent()).hi;
    for (int64_t at = 0; at < lanes; at += kAlignment / size_of(buffer->type.dtype))
      nest.prefetch(loops.end()[-2].index, buffer, position + at);
  }

  te::Schedule& schedule_;
  const ComputeDag& dag_;
  const std::vector<SharedAxis>& shared_;
  const Target& target_;
  std::vector<const Stage*> stages_;
};

}  // namespace

void prefetch_large_operands(te::Schedule& schedule, const ComputeDag& dag,
                             const std::vector<SharedAxis>& shared, int64_t tile_length,
                             const Target& target) {
  Prefetcher prefetcher(schedule, dag, shared, target);
  prefetcher.while_computing(tile_length);
  prefetcher.down_columns();
}

}  // namespace cinter::lower
