#include "cost/time.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "cost/access_pattern.h"
#include "cost/tiles.h"

namespace cinter::cost {

using namespace fusion;

namespace {

bool reduces_along_rows(const Stage& stage) {
  const auto& reduction = stage.tensor->reduction;
  return reduction &&
         std::ranges::any_of(loop::loads_in(stage.tensor->body), [&](const loop::Load& load) {
           return stride_in(flatten(load.indices, load.buffer->type.shape),
                            reduction->axes.back()) == Dim(1);
         });
}

/// The vector instructions for each element, or for each term of a reduction.
double ops_in(const Stage& stage) {
  const auto& reduction = stage.tensor->reduction;
  const std::vector<Symbol>& axes = stage.tensor->axes;
  const auto is_under_windows = [&](const loop::Load& load) {
    return slides(flatten(load.indices, load.buffer->type.shape), axes.end()[-2], reduction->axes);
  };
  // Neighbouring windows share their loads, and their tests for padding.
  constexpr double kOpsInATap = 2;
  const bool shares = reduction && axes.size() > 1 &&
                      std::ranges::any_of(loop::loads_in(stage.tensor->body), is_under_windows);
  return shares ? kOpsInATap : static_cast<double>(te::cost_of(stage.tensor));
}

}  // namespace

class KernelModel::Estimator {
 public:
  Estimator(const KernelModel& kernel, int threads, double usual,
            std::span<const std::size_t> cached)
      : dag_(kernel.dag_),
        shared_(kernel.shared_),
        plan_(kernel.plan_),
        sources_(kernel.sources_),
        target_(kernel.target_),
        machine_(kernel.target_),
        threads_(threads),
        usual_(usual),
        tile_(shared_.size(), 1) {
    for (const std::size_t argument : cached) cached_.insert(dag_.arguments[argument]);
  }

  Cycles run() {
    if (plan_.configs.empty()) {
      tile_by_elements();
    } else {
      tile_around_matmuls();
    }
    Cycles sum;
    for (const Stage& stage : dag_.stages) {
      sum.computing += computing(stage) * repeats(stage);
      if (stage.matmul) add_rereading(stage, sum);
    }
    add_traffic(sum);
    return on_threads(sum);
  }

 private:
  // ---- Sizes ----

  [[nodiscard]] double count(const Dim& size) const {
    return std::max(value_if_sizes_are(size, usual_), 1.0);
  }
  [[nodiscard]] double count(const Shape& shape) const {
    double all = 1;
    for (const Dim& size : shape) all *= count(size);
    return all;
  }
  [[nodiscard]] double elements(const Stage& stage) const {
    return count(stage.tensor->type.shape);
  }
  [[nodiscard]] double depth(const Stage& stage) const {
    const auto& reduction = stage.tensor->reduction;
    return reduction ? count(extents_of(reduction->axes)) : 1;
  }
  static double width(const loop::Buffer& buffer) {
    return static_cast<double>(size_of(buffer->type.dtype));
  }
  [[nodiscard]] double bytes(const loop::Buffer& buffer) const {
    return count(buffer->type.shape) * width(buffer);
  }

  // ---- Tiles ----

  /// A tile is long along the last axes. Unless its lanes run along a reduction, it is at least a
  /// few vectors wide.
  void tile_by_elements() {
    double points = 1;
    for (const SharedAxis& axis : shared_) points *= count(axis.extent);
    const auto work = [&](const Stage& stage) { return elements(stage) * depth(stage); };
    const Stage& heaviest = *std::ranges::max_element(dag_.stages, {}, work);
    const std::vector<Symbol>& axes = heaviest.tensor->axes;
    const int lanes = axes.empty() || reduces_along_rows(heaviest)
                          ? -1
                          : find_shared(shared_, heaviest, axes.back());
    double room = kTileElements * points / work(heaviest);
    for (auto i = std::ssize(shared_); i-- > 0;) {
      const double extent = count(shared_[i].extent);
      const auto least =
          i == lanes ? tile_columns(std::llround(std::min(points, 1e9)), target_) : 1;
      tile_[i] = std::min(std::max(std::floor(room), static_cast<double>(least)), extent);
      room /= tile_[i];
      if (i == lanes && tile_[i] < extent && work(heaviest) > points) note_runs(heaviest, lanes);
    }
    pass_ = tile_;
  }

  void tile_around_matmuls() {
    const MatmulConfig& first = plan_.configs.front();
    const auto cut = [&](std::vector<double>& tile, int axis, int64_t size) {
      if (axis >= 0) tile[axis] = std::min(static_cast<double>(size), count(shared_[axis].extent));
    };
    for (const Stage& stage : dag_.stages) {
      if (stage.matmul)
        cut(tile_, find_shared(shared_, stage, stage.matmul->columns), plan_.task_columns);
    }
    cut(tile_, plan_.rows, plan_.task_rows);
    cut(tile_, plan_.columns, first.panels_in_n_block * first.panels * first.columns);
    // A stage that scales a whole image by one row of results walks down the image's columns.
    const auto has_axes_of_its_own = [&](const Stage& stage) {
      const auto is_own = [&](const Symbol& axis) { return !is_shared(shared_, stage, axis); };
      return !stage.is_panel && std::ranges::any_of(stage.tensor->axes, is_own);
    };
    const auto walker = std::ranges::find_if(dag_.stages, has_axes_of_its_own);
    if (plan_.columns >= 0 && walker != dag_.stages.end()) note_runs(*walker, plan_.columns);
    pass_ = tile_;
    if (plan_.pass_rows > 0) cut(pass_, plan_.rows, plan_.pass_rows);
  }

  void note_runs(const Stage& stage, int columns) {
    run_bytes_ = tile_[columns] * width(stage.tensor);
    row_bytes_ = count(shared_[columns].extent) * width(stage.tensor);
  }

  [[nodiscard]] double tiles_along(std::size_t axis) const {
    return std::ceil(count(shared_[axis].extent) / tile_[axis]);
  }

  /// How much of one of its axes a stage computes at a time.
  [[nodiscard]] double span(const Stage& stage, const Symbol& axis,
                            const std::vector<double>& tile) const {
    const int i = find_shared(shared_, stage, axis);
    return i < 0 ? count(axis.extent()) : tile[i];
  }

  [[nodiscard]] double elements_in_a_pass(const Stage& stage) const {
    double all = 1;
    for (const Symbol& axis : stage.tensor->axes) all *= span(stage, axis, pass_);
    return all;
  }

  /// A stage that lacks a shared axis is computed anew for each tile along it.
  [[nodiscard]] double repeats(const Stage& stage) const {
    double times = 1;
    for (std::size_t i = 0; i < shared_.size(); ++i)
      times *= shared_[i].in.contains(&stage) ? 1 : tiles_along(i);
    return times;
  }

  // ---- Cycles, of all the threads together ----

  [[nodiscard]] double computing(const Stage& stage) const {
    const double evaluations = elements(stage) * depth(stage);
    if (!stage.matmul) return machine_.cycles_to_compute(evaluations, ops_in(stage));
    const Matmul& matmul = *stage.matmul;
    // The last vector of a row takes as long however few of its lanes are in use.
    const double columns = count(matmul.columns.extent());
    const double lanes = target_.lanes(stage.tensor->type.dtype);
    const double vectors = std::ceil(columns / std::min(lanes, span(stage, matmul.columns, tile_)));
    // A register tile needs a few rows to hide the latency of its sums.
    constexpr double kRowsToHideLatency = 4;
    const double rows =
        matmul.rows ? std::min(count(matmul.rows->extent()), kRowsToHideLatency) : 1;
    const double stall = matmul.rows ? std::max(rows / span(stage, *matmul.rows, tile_), 1.0) : 1;
    return stall *
           machine_.cycles_to_multiply(evaluations / columns * vectors, matmul.kernel.instruction);
  }

  /// Each block of rows reads all the weights, and each thread first finds them in memory.
  void add_rereading(const Stage& stage, Cycles& sum) {
    const Matmul& matmul = stage.matmul.value();
    if (!matmul.has_weights || !matmul.rows) return;
    const double rows = count(matmul.rows->extent());
    const double blocks = std::ceil(rows / span(stage, *matmul.rows, tile_));
    const double each = matmul.panels.buffer ? width(matmul.panels.buffer) : width(stage.tensor);
    const double all = elements(stage) / rows * depth(stage) * each;
    const double matrix = count(matmul.columns.extent()) * depth(stage) * each;
    const double cold = std::min(blocks, threads_);
    sum.rereading_weights += (cold - 1) * Machine::cycles_to_fetch(all);
    // Within a block, a register tile reads them from the second cache in any case.
    if (2 * matrix > static_cast<double>(target_.l2_bytes))
      weights_from_cache_ += (blocks - cold) * machine_.cycles_between_kernels(all, matrix);
  }

  struct Use {
    double once = 0;  ///< The most bytes that one stage reads or writes.
    double all = 0;   ///< Those of all the stages.
    double held = 0;  ///< The most that one of them touches in a pass.
    int stages = 0;
    bool is_written = false;
    bool is_weights = false;
    bool meets_a_matmul = false;
  };

  [[nodiscard]] std::map<loop::Buffer, Use> uses() const {
    std::map<loop::Buffer, Use> uses;
    for (std::size_t i = 0; i < dag_.stages.size(); ++i) {
      const Stage& stage = dag_.stages[i];
      const auto touch = [&](const loop::Buffer& buffer, double terms) -> Use& {
        // A gather or a slice reads no more of a large buffer than the stage evaluates.
        const double touched = std::min(bytes(buffer), elements(stage) * terms * width(buffer));
        Use& use = uses[buffer];
        use.once = std::max(use.once, touched);
        use.all += touched * repeats(stage);
        use.held = std::max(use.held, touched * elements_in_a_pass(stage) / elements(stage));
        ++use.stages;
        use.meets_a_matmul |= stage.matmul.has_value();
        return use;
      };
      const auto home = [](const Stage& of) -> loop::Buffer {
        return of.output ? of.output->buffer : of.tensor;
      };
      // A panel is used as soon as it is packed.
      if (!stage.is_panel) touch(home(stage), 1).is_written = true;
      for (const loop::Buffer& buffer : sources_[i]) {
        const Stage* source = dag_.stage_of(buffer);
        if (source && source->is_panel) continue;
        touch(source ? home(*source) : buffer, depth(stage)).is_weights =
            stage.matmul && stage.matmul->has_weights && stage.matmul->panels.buffer == buffer;
      }
    }
    return uses;
  }

  /// A tile that is thin along an output's contiguous axis uses a part of each line that it writes.
  [[nodiscard]] double lines_for_each_one(const loop::Buffer& output) const {
    const auto writes = [&](const Stage& stage) {
      return stage.output && stage.output->buffer == output;
    };
    const Stage& stage = *std::ranges::find_if(dag_.stages, writes);
    double run = 1;
    Dim pitch = 1;
    for (std::size_t n = 0; n < stage.tensor->axes.size(); ++n) {
      const auto axis = std::ranges::find_if(stage.tensor->axes, [&](const Symbol& each) {
        return stride_in(stage.output->position, each) == pitch;
      });
      if (axis == stage.tensor->axes.end()) break;
      const double taken = span(stage, *axis, tile_);
      run *= taken;
      // Neighbouring tasks mostly run on one thread, and finish the lines of the last axis.
      if (taken < count(axis->extent())) {
        return find_shared(shared_, stage, *axis) + 1 == std::ssize(shared_) &&
                       elements_in_a_pass(stage) <= kTileElements
                   ? 1
                   : std::max(kAlignment / (run * width(output)), 1.0);
      }
      pitch *= axis->extent();
    }
    return 1;
  }

  void add_traffic(Cycles& sum) const {
    double again = 0;
    double footprint = 0;
    for (const auto& [buffer, use] : uses()) {
      const bool is_scratch = dag_.stage_of(buffer) != nullptr;
      // Between matmuls the stages run a few rows at a time, and so stay cached. But a row may
      // stand for a whole image, as that of a squeeze-and-excitation does.
      const bool by_rows =
          is_scratch && plan_.rows >= 0 &&
          4 * use.held <= pass_[plan_.rows] * static_cast<double>(target_.l2_bytes);
      if (by_rows && !use.meets_a_matmul) continue;
      if (use.stages > 1) footprint += use.held;
      if (is_scratch) {
        again += by_rows ? std::min(use.all, 2 * use.once) : use.all;
        continue;
      }
      if (cached_.contains(buffer)) {
        sum.spilling += Machine::cycles_from_l2(use.all);
        continue;
      }
      const double scattered =
          use.once * machine_.in_runs_of(run_bytes_, row_bytes_, use.once, use.is_written);
      if (use.is_written) {
        sum.moving += machine_.cycles_to_write(scattered * lines_for_each_one(buffer), use.once);
      } else if (!use.is_weights) {
        sum.moving += machine_.cycles_between_kernels(scattered, use.once);
      } else {
        sum.moving += Machine::cycles_to_fetch(use.once);
      }
      if (use.stages > 1) {
        again += use.all - use.once;
      } else {
        sum.spilling += machine_.cycles_within_a_task(use.all - use.once, use.once);
      }
    }
    sum.spilling += machine_.cycles_within_a_task(again, footprint);
  }

  [[nodiscard]] Cycles on_threads(const Cycles& sum) const {
    // Tasks that take whole rows through a matmul don't prefetch, as those with an epilogue do.
    const auto has_weights = [](const Stage& stage) {
      return stage.matmul && stage.matmul->has_weights;
    };
    const bool waits = plan_.columns < 0 && std::ranges::any_of(dag_.stages, has_weights);
    const double operands = sum.moving + sum.rereading_weights;
    const double hidden = sum.spilling + weights_from_cache_ + (waits ? 0 : operands);
    const double share =
        Machine::overlapped(sum.computing, hidden) / (sum.computing + hidden) / threads_;
    const double of_operands = waits ? 1 / threads_ : share;
    const double busy =
        (sum.computing + sum.spilling + weights_from_cache_) * share + operands * of_operands;
    double tasks = 1;
    for (std::size_t i = 0; i < shared_.size(); ++i) tasks *= tiles_along(i);
    return {.launching = Machine::kCyclesToLaunch,
            .computing = sum.computing * share,
            .moving = sum.moving * of_operands,
            .rereading_weights = sum.rereading_weights * of_operands + weights_from_cache_ * share,
            .spilling = sum.spilling * share,
            .idling = busy * (std::ceil(tasks / threads_) * threads_ / tasks - 1)};
  }

  const ComputeDag& dag_;
  const std::vector<SharedAxis>& shared_;
  const MatmulPlan& plan_;
  const std::vector<std::vector<loop::Buffer>>& sources_;
  const Target& target_;
  Machine machine_;
  double threads_;
  double usual_;
  std::set<loop::Buffer> cached_;
  double weights_from_cache_ = 0;  ///< Cycles of rereading that no thread waits for.
  double run_bytes_ = 1;           ///< That a tile reads or writes before it jumps,
  double row_bytes_ = 1;           ///< and how far apart those runs start.
  std::vector<double> tile_;       ///< A task's extent along each shared axis.
  std::vector<double> pass_;  ///< The part of that which goes through all the stages at a time.
};

KernelModel::KernelModel(const Program& group, const Target& target)
    : target_(target), dag_(build_compute_dag(group, target)), shared_(find_shared_axes(dag_)) {
  std::vector<const Stage*> matmuls;
  for (const Stage& stage : dag_.stages) {
    if (stage.matmul) matmuls.push_back(&stage);
    std::vector<loop::Buffer>& sources = sources_.emplace_back();
    for (const loop::Load& load : loop::loads_in(loop::usual_path(stage.tensor->body))) {
      if (std::ranges::count(sources, load.buffer) == 0) sources.push_back(load.buffer);
    }
  }
  if (!matmuls.empty()) plan_ = plan_matmuls(matmuls, dag_, shared_, target, {});
}

Cycles KernelModel::cycles(int threads, double usual, std::span<const std::size_t> cached) const {
  return Estimator(*this, threads, usual, cached).run();
}

}  // namespace cinter::cost
