// Validates a schedule, and infers bounds for `compute_at`, as TVM's InferBound does. Stages are
// visited from consumers to producers. Interval arithmetic gives the range of each index that a
// consumer reads while its remaining loops run, and a producer computes the hull of those ranges.
//
//     y[i] = t[i] + t[i + 1], with i = 8 * outer + inner and t computed at `outer`
//     =>  each full tile of y needs t[8 * outer] to t[8 * outer + 8]

#include "schedule/bounds.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"

namespace cinter::te {
namespace {

using loop::LoopKind;

/// Whether `stage` runs inside the loop at `depth` of `host`.
bool is_inside(const Nest& stage, const Nest& host, int depth) {
  const auto& at = stage.attachment;
  if (!at) return false;
  return at->host == &host ? host.depth_of(at->loop) >= depth : is_inside(*at->host, host, depth);
}

/// The interval that `index` covers, clamped to an axis of `extent`, while the reader's axes range
/// over `moving`.
Interval covered(const Dim& index, const Dim& extent, std::map<Symbol, Interval> moving) {
  if (const std::optional<Symbol> axis = as_symbol(index); axis && moving.contains(*axis)) {
    // An index whose own extent is no greater than the axis's needs no clamp.
    if (provably_le(axis->extent(), extent)) return moving.at(*axis);
  }
  // An index that is no axis of the reader comes from data, and may be anywhere.
  for (const Symbol& symbol : symbols_in(index)) {
    if (symbol.is_index()) moving.emplace(symbol, Interval{0, symbol.extent() - 1});
  }
  const Interval interval = interval_of(index, moving);
  const Dim lo = max(interval.lo, 0);
  return {lo, max(min(interval.hi, extent - 1), lo - 1)};
}

/// Whether a loop of `kind` lies around the place where `stage` is computed.
bool runs_under(const Nest& stage, LoopKind kind) {
  const auto& at = stage.attachment;
  if (!at) return false;
  const auto around = std::span(at->host->loops).first(at->host->depth_of(at->loop) + 1);
  return std::ranges::count(around, kind, &Loop::kind) > 0 || runs_under(*at->host, kind);
}

void validate_loops(const Nest& stage) {
  bool may_be_parallel = !stage.attachment;
  int64_t threads = 0;
  for (std::size_t depth = 0; depth < stage.loops.size(); ++depth) {
    const Loop& loop = stage.loops[depth];
    const auto refuse = [&](std::string_view why) {
      fail("the loop '{}' of '{}' {}", loop.index.name(), stage.name, why);
    };
    if (loop.kind == LoopKind::kVector && depth + 1 != stage.loops.size())
      refuse("is a vector loop, but not innermost");
    if (loop.kind == LoopKind::kParallel && !may_be_parallel)
      refuse("is parallel, but not outermost in the function");
    may_be_parallel &= loop.kind == LoopKind::kParallel && loop.prefetches.empty();
    if (loop.kind != LoopKind::kThread) continue;
    if ((threads > 0 && stage.loops[depth - 1].kind != LoopKind::kThread) ||
        runs_under(stage, LoopKind::kThread)) {
      refuse("is bound to threads, but already runs in one");
    }
    threads = std::max<int64_t>(threads, 1) * range_of(loop.index.extent()).hi;
    if (threads > loop::kMaxThreadsInBlock) refuse("makes too many threads for a block");
  }
}

void validate_attachment(const Nests& stages, const Nest& stage, const Nest::Attachment& at) {
  const Nest& host = *at.host;
  const auto refuse = [&](std::string_view why) {
    fail("can't compute '{}' at '{}' of '{}': {}", stage.name, at.loop.name(), host.name, why);
  };
  const int depth = host.depth_of(at.loop);
  const LoopKind kind = host.loops[depth].kind;
  if (stage.tensor->call) refuse("it comes from a call");
  if (kind == LoopKind::kVector) refuse("that is a vector loop");
  if (depth + 1 < std::ssize(host.loops) && host.loops[depth + 1].kind == kind &&
      (kind == LoopKind::kParallel || kind == LoopKind::kThread)) {
    refuse("a parallel loop lies inside it");
  }
  bool is_read = false;
  bool is_tiled = false;
  for (const Nest* reader : stages) {
    if (!reader->reads_from(stage.tensor)) continue;
    is_read = true;
    is_tiled |= reader == &host && !host.tensor;
    if (reader != &host && !is_inside(*reader, host, depth)) {
      refuse(fmt::format("'{}' reads it from outside that loop", reader->name));
    }
  }
  if (!is_read) refuse("nothing there reads it");
  if (stage.binding && !is_tiled) refuse("it is a result, and only part of it may be read there");
}

/// The smallest interval that holds both. An empty one may start past the end of the axis.
Interval hull(const Interval& a, const Interval& b, const Dim& extent) {
  if (a.lo == b.lo && a.hi == b.hi) return a;
  const Dim lo = min(a.lo, b.lo);
  return {lo, max(min(max(a.hi, b.hi), extent - 1), lo - 1)};
}

void round_out(const Nest& stage, Box& box) {
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    const auto found = stage.multiples.find(stage.axes[axis]);
    if (found == stage.multiples.end()) continue;
    const int64_t block = found->second;
    auto& [lo, hi] = box[axis];
    lo = floor_div(lo, block) * block;
    hi = (provably_le(hi, lo + block - 1) ? lo : floor_div(hi, block) * block) + block - 1;
  }
}

}  // namespace

void validate(const Nests& stages) {
  // Goes from the last stage back, so that a stage is validated before those attached inside it.
  for (auto place = stages.rbegin(); place != stages.rend(); ++place) {
    const Nest& stage = **place;
    if (const auto& at = stage.attachment) {
      if (std::find(stages.rbegin(), place, at->host) == place)
        fail("can't compute '{}' inside a stage that does not come after it", stage.name);
      validate_attachment(stages, stage, *at);
    }
    validate_loops(stage);
  }
}

std::map<const Nest*, Box> infer_bounds(const Nests& stages, const Cursor& cursor,
                                        const Symbol& loop) {
  const Nest& host = cursor.stage();
  std::map<const loop::Array*, const Nest*> inside;
  for (const Nest* stage : stages) {
    if (is_inside(*stage, host, host.depth_of(loop))) inside[stage->tensor.get()] = stage;
  }

  std::map<const Nest*, Box> boxes;
  for (const Nest* reader : stages | std::views::reverse) {
    if (reader != &host && !boxes.contains(reader)) continue;
    if (reader != &host) round_out(*reader, boxes[reader]);
    const auto moving =
        reader == &host ? cursor.remaining() : Cursor(*reader, boxes[reader]).remaining();
    for (const auto& [buffer, indices] : reader->reads) {
      if (!inside.contains(buffer.get())) continue;
      Box& box = boxes[inside[buffer.get()]];
      for (std::size_t axis = 0; axis < indices.size(); ++axis) {
        const Dim& extent = buffer->type.shape[axis];
        const Interval part = covered(indices[axis], extent, moving);
        if (box.size() == axis) box.push_back(part);
        box[axis] = hull(box[axis], part, extent);
      }
    }
  }
  return boxes;
}

}  // namespace cinter::te
