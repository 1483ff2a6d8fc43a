#include "lower/gpu/threads.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "base/dim_bounds.h"
#include "loop/tensor_cores.h"

namespace cinter::lower {
namespace {

/// A loop, and the most iterations that it has in one tile.
struct Span {
  Symbol loop;
  int64_t length;
};

int64_t length_of(const Run& run, const Tile& tile) {
  Dim length = 1;
  for (const Symbol& axis : run)
    length *= tile.contains(axis) ? min(axis.extent(), tile.at(axis)) : axis.extent();
  return std::clamp<int64_t>(range_of(length).hi, 1, kMaxDim);
}

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The most lanes, up to `lanes`, that start each row of `loop` on a whole vector.
int64_t lanes_for(const Symbol& loop, int64_t lanes) {
  while (!divide_exactly(loop.extent(), lanes)) lanes /= 2;
  return lanes;
}

/// Deals the iterations of `spans` out to threads in turn, the last span's to neighbours. Each
/// thread runs `inner` for each of its own, or each `team` of threads does.
void deal(te::Stage& stage, const std::vector<Span>& spans, int64_t along,
          const std::vector<Symbol>& inner, int64_t team = 1) {
  constexpr int64_t kMostCopies = 16;
  constexpr int64_t kMostInstructions = 2048;
  const te::Nest& nest = nest_of(stage);
  int64_t copies = std::min(nest.reduction.axes.empty() ? kMostCopies : 2,
                            kMostInstructions / (loop::cost_of(nest.body) + 1));
  std::vector<Symbol> rounds;
  std::vector<Symbol> threads;
  int64_t left = kThreadsInBlock / team;
  for (const auto& [loop, length] : std::views::reverse(spans)) {
    const int64_t count = std::min({length, left, threads.empty() ? along : left});
    left /= count;
    // The first split tells how few the rounds are in a tile, which unrolling needs to know.
    const int64_t turns = divide_up(length, count);
    const bool unrolls = turns > 1 && turns <= copies;
    const te::Split split = stage.split(loop, count);
    threads.insert(threads.begin(), split.inner);
    rounds.insert(rounds.begin(), split.outer);
    if (!unrolls) continue;
    const te::Split few = stage.split(split.outer, turns);
    rounds.front() = few.inner;
    rounds.insert(rounds.begin(), few.outer);
    stage.unroll(few.inner);
    copies /= turns;
  }
  for (const Symbol& loop : threads) stage.bind(loop, te::GpuAxis::kThread);
  rounds.insert(rounds.end(), threads.begin(), threads.end());
  rounds.insert(rounds.end(), inner.begin(), inner.end());
  stage.reorder(rounds);
}

class Spreader {
 public:
  Spreader(te::Schedule& schedule, ThreadLayout layout, const Target& target)
      : schedule_(schedule), layout_(layout), target_(target) {}

  void run(te::Stage& stage, const Tile& tile, const std::optional<Symbol>& along) {
    const AccessPattern pattern = access_pattern_of(stage, tile, target_);
    const te::Nest& nest = nest_of(stage);
    const auto reduces = [&](const Run& run) {
      return std::ranges::count(nest.reduction.axes, run.front()) > 0;
    };
    auto contiguous =
        std::ranges::find_if(pattern.runs, [&](const Run& run) { return run.back() == along; });
    if (contiguous == pattern.runs.end() && pattern.lanes >= 0)
      contiguous = pattern.runs.begin() + pattern.lanes;

    if (contiguous != pattern.runs.end() && reduces(*contiguous) &&
        length_of(*contiguous, tile) >= kFewTerms) {
      std::vector<Symbol> terms;
      for (const Run& run : pattern.runs) {
        if (reduces(run) && run != *contiguous) terms.push_back(fuse_run(stage, run));
      }
      terms.push_back(fuse_run(stage, *contiguous));
      return share_row(stage.reorder(terms), tile, terms.back());
    }
    int64_t results = 1;
    for (const Symbol& axis : nest.axes)
      results = std::min(results * length_of({axis}, tile), kMaxDim);
    const int64_t helpers = std::bit_floor<std::uint64_t>(kThreadsInBlock * layout_.lanes /
                                                          std::max(results, layout_.lanes));
    if (helpers > 1 && !nest.reduction.axes.empty() &&
        !provably_le(nest.reduction.axes.back().extent(), kFewTerms * helpers / 8 + kFewTerms)) {
      const bool is_spatial = contiguous != pattern.runs.end() && !reduces(*contiguous);
      return share_columns(stage, tile, helpers,
                           is_spatial ? std::optional(contiguous->back()) : std::nullopt);
    }
    each_its_own(stage, tile, pattern,
                 contiguous == pattern.runs.end() || reduces(*contiguous) ? nullptr : &*contiguous);
  }

  std::vector<te::Tensor> added;

 private:
  /// A thread takes this many terms alone sooner than share them.
  static constexpr int64_t kFewTerms = 16;

  /// Each thread computes whole elements.
  void each_its_own(te::Stage& stage, const Tile& tile, const AccessPattern& pattern,
                    const Run* contiguous) const {
    const std::vector<Symbol>& axes = nest_of(stage).axes;
    std::vector<Span> spans;
    std::vector<Symbol> inner;
    for (const Run& run : pattern.runs) {
      if (std::ranges::count(axes, run.front()) == 0) {
        inner.push_back(fuse_run(stage, run));
      } else if (&run != contiguous) {
        spans.push_back({fuse_run(stage, run), length_of(run, tile)});
      }
    }
    const std::vector<Symbol> caches = inner.empty() ? inner : block_sums(stage, inner, 1);
    if (contiguous != nullptr) {
      const Symbol loop = fuse_run(stage, *contiguous);
      // The first axis starts at the start of memory, whatever its length.
      const int64_t lanes = contiguous->front() == axes.front() && contiguous->back() == axes.back()
                                ? layout_.lanes
                                : lanes_for(loop, layout_.lanes);
      const te::Split vectors = stage.split(loop, lanes);
      spans.push_back({vectors.outer, divide_up(length_of(*contiguous, tile), lanes)});
      stage.vectorize(inner.emplace_back(vectors.inner));
    }
    deal(stage, spans, layout_.along, inner);
    for (const Symbol& loop : caches) stage.cache_write(loop);
  }

  /// Neighbouring threads take neighbouring terms.
  void share_row(te::Stage& stage, const Tile& tile, const Symbol& row) {
    const te::Split vectors = stage.split(row, lanes_for(row, layout_.lanes));
    const int64_t count = std::min(length_of({vectors.outer}, {}), layout_.along);
    te::Stage& partial = factor(stage, stage.split(vectors.outer, count).inner);

    std::vector<Symbol> terms = nest_of(partial).reduction.axes;
    const Symbol lanes = terms.back();
    terms.pop_back();
    const std::vector<Symbol> caches = block_sums(partial, terms, 1);
    if (terms.back().range().hi < kMostUnrolledIterations) partial.unroll(terms.back());
    partial.vectorize(terms.emplace_back(lanes));
    deal(partial, spans_of(partial, stage, tile), count, terms);
    for (const Symbol& loop : caches) partial.cache_write(loop);
    if (nest_of(stage).reduction.tuple) return combine(stage, tile);
    if (count <= loop::kWarpSize) return combine_in_warps(stage, stage, tile);
    const Symbol parts = nest_of(stage).reduction.axes.front();
    combine_in_warps(factor(stage, stage.split(parts, loop::kWarpSize).outer), stage, tile);
    combine(stage, tile);
  }

  /// Leaves each term of `stage` with the thread that made it. No public primitive binds a loop
  /// that reduces, since only a plain combiner in the innermost loop can be mapped.
  static void combine_in_warps(te::Stage& stage, const te::Stage& original, const Tile& tile) {
    te::Nest& nest = nest_of(stage);
    const Symbol lanes = nest.reduction.axes.front();
    deal(stage, spans_of(stage, original, tile), kThreadsInBlock, {lanes}, length_of({lanes}, {}));
    nest.loops.back().kind = loop::LoopKind::kThread;
  }

  /// Neighbouring threads take neighbouring results, and several share the terms of each.
  void share_columns(te::Stage& stage, const Tile& tile, int64_t helpers,
                     const std::optional<Symbol>& along) {
    const std::vector<Symbol>& axes = nest_of(stage).axes;
    te::Stage& partial =
        factor(stage, stage.split(nest_of(stage).reduction.axes.back(), helpers).inner);
    std::vector<Span> spans = spans_of(partial, stage, tile);
    std::vector<Symbol> terms = nest_of(partial).reduction.axes;
    const std::vector<Symbol> caches = block_sums(partial, terms, 1);
    if (along) {
      const auto column = spans.begin() + (std::ranges::find(axes, *along) - axes.begin());
      const te::Split vectors = partial.split(column->loop, lanes_for(column->loop, layout_.lanes));
      *column = {vectors.outer, divide_up(column->length, vectors.factor)};
      std::rotate(column, column + 1, spans.end());
      partial.vectorize(terms.emplace_back(vectors.inner));
    }
    deal(partial, spans, kThreadsInBlock, terms);
    for (const Symbol& loop : caches) partial.cache_write(loop);
    combine(stage, tile);
  }

  /// Has `stage` combine the partial results along its one reduction axis, in two rounds if they
  /// are many.
  void combine(te::Stage& stage, const Tile& tile) {
    const Symbol parts = nest_of(stage).reduction.axes.front();
    if (parts.range().hi >= 2 * kFewTerms) {
      te::Stage& fewer = factor(stage, stage.split(parts, kFewTerms).inner);
      const std::vector<Symbol> terms = nest_of(fewer).reduction.axes;
      deal(fewer, spans_of(fewer, stage, tile), kThreadsInBlock, terms);
      fewer.cache_write(terms.front());
    }
    const std::vector<Symbol> terms = nest_of(stage).reduction.axes;
    deal(stage, spans_of(stage, stage, tile), kThreadsInBlock, terms);
    stage.cache_write(terms.front());
  }

  te::Stage& factor(te::Stage& stage, const Symbol& loop) {
    te::Stage& partial =
        schedule_[added.emplace_back(schedule_.rfactor(nest_of(stage).tensor, loop))];
    // The threads that combine neighbouring rows then read different banks.
    nest_of(partial).row_padding = 1;
    return partial;
  }

  /// The axes of `stage`, whose first ones stand for those of `original`.
  static std::vector<Span> spans_of(const te::Stage& stage, const te::Stage& original,
                                    const Tile& tile) {
    const std::vector<Symbol>& own = nest_of(original).axes;
    std::vector<Span> spans;
    for (const Symbol& axis : nest_of(stage).axes)
      spans.push_back(
          {axis, length_of({spans.size() < own.size() ? own[spans.size()] : axis}, tile)});
    return spans;
  }

  te::Schedule& schedule_;
  ThreadLayout layout_;
  const Target& target_;
};

}  // namespace

std::vector<te::Tensor> spread_over_threads(te::Schedule& schedule, te::Stage& stage,
                                            const Tile& tile, ThreadLayout layout,
                                            const Target& target,
                                            const std::optional<Symbol>& along) {
  Spreader spreader(schedule, layout, target);
  spreader.run(stage, tile, along);
  return std::move(spreader.added);
}

std::optional<Symbol> contiguous_axis(const loop::Expr& expr, const std::vector<Symbol>& axes) {
  const std::vector<loop::Load> loads = loop::loads_in(expr);
  for (const Symbol& axis : std::views::reverse(axes)) {
    const auto follows = [&](const loop::Load& load) {
      return stride_in(flatten(load.indices, load.buffer->type.shape), axis) == Dim(1);
    };
    if (std::ranges::any_of(loads, follows)) return axis;
  }
  return std::nullopt;
}

}  // namespace cinter::lower
