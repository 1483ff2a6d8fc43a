#include "passes/slices.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/overloaded.h"
#include "graph/rewriter.h"
#include "ops/ops.h"

namespace cinter::passes {
namespace {

/// For each operand of an op, the axis that goes with one of its result, or `kWhole`.
using Axes = std::vector<int>;
constexpr int kWhole = -1;

/// Nothing unless `node` treats each place along `axis` of its result apart.
std::optional<Axes> operand_axes(const Program& program, const Node& node, int axis) {
  using Result = std::optional<Axes>;
  if (node.results.size() != 1 || node.operands.empty()) return std::nullopt;
  const Shape& shape = program.type(node.results[0]).shape;
  const Shape& first = program.type(node.operands[0]).shape;
  const auto aligned = [&] {
    Axes axes;
    for (const ValueId operand : node.operands) {
      const Shape& own = program.type(operand).shape;
      const int place = axis - static_cast<int>(shape.size() - own.size());
      if (place >= 0 && own[place] != 1 && own[place] != shape[axis]) return Result();
      axes.push_back(place >= 0 && own[place] != 1 ? place : kWhole);
    }
    return Result(axes);
  };
  return match(
      node.op, [&](const op::Broadcast&) { return aligned(); },
      [&](const op::Transpose& o) { return Result(Axes{o.permutation[axis]}); },
      [&](const op::Reshape&) {
        const Dim before = product(std::span(shape).first(axis));
        for (int own = 0; own < std::ssize(first); ++own) {
          if (first[own] == shape[axis] && product(std::span(first).first(own)) == before)
            return Result(Axes{own});
        }
        return Result();
      },
      [&](const op::Reduce& o) {
        int own = axis;
        for (const int reduced : o.axes) own += reduced <= own ? 1 : 0;
        return Result(Axes{own});
      },
      [&](const op::Dot& o) {
        return o.batch_rank == 0 && axis + 1 < std::ssize(shape) ? Result(Axes{axis, kWhole})
                                                                 : Result();
      },
      [&](const op::Quantize& o) { return o.axis == axis && o.block > 1 ? Result() : aligned(); },
      [&](const op::Dequantize& o) {
        return o.axis == axis && (o.block > 1 || o.bits != 0) ? Result() : aligned();
      },
      [&](const auto&) { return kind_of(node.op) == OpKind::kElementwise ? aligned() : Result(); });
}

/// The one axis that `node` cuts, if it is a slice of neighbours.
std::optional<int> cut_axis(const Program& program, const Node& node) {
  const auto* o = node.as<op::Slice>();
  if (!o || std::ranges::count(o->steps, 1) < std::ssize(o->steps)) return std::nullopt;
  std::vector<int> cut;
  for (int axis = 0; axis < std::ssize(o->shape); ++axis) {
    if (o->shape[axis] != program.type(node.operands[0]).shape[axis]) cut.push_back(axis);
  }
  return cut.size() == 1 ? std::optional(cut[0]) : std::nullopt;
}

/// The values of which only the slice of `root` is needed, each with the axis that is cut.
std::map<ValueId, int> find_shrinkable(const Program& program, const std::vector<int>& uses,
                                       ValueId root, int axis) {
  std::map<ValueId, int> shrinkable;
  // Readers come later, so the last value here has heard from all of its own.
  std::map<ValueId, Axes> requests = {{root, {axis}}};
  while (!requests.empty()) {
    const auto request = requests.extract(std::prev(requests.end()));
    const Node* node = program.producer(request.key());
    const int wanted = request.mapped().front();
    if (!node || std::ranges::count(request.mapped(), wanted) != uses[request.key()]) continue;
    const std::optional<Axes> axes = operand_axes(program, *node, wanted);
    if (!axes) continue;
    shrinkable.emplace(request.key(), wanted);
    for (std::size_t i = 0; i < axes->size(); ++i) {
      if ((*axes)[i] != kWhole) requests[node->operands[i]].push_back((*axes)[i]);
    }
  }
  return shrinkable;
}

}  // namespace

Program hoist_slices(const Program& program) {
  const std::vector<int> uses = program.use_counts();
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    const std::optional<int> cut = cut_axis(program, node);
    if (!cut) return {};
    const std::map<ValueId, int> shrinkable =
        find_shrinkable(program, uses, node.operands[0], *cut);
    const auto multiplies = [&](const auto& entry) {
      return program.producer(entry.first)->template as<op::Dot>();
    };
    if (std::ranges::none_of(shrinkable, multiplies)) return {};

    const Dim& start = node.as<op::Slice>()->starts[*cut];
    const Dim& length = node.as<op::Slice>()->shape[*cut];
    std::map<ValueId, Value> shrunk;
    for (const auto& [value, axis] : shrinkable) {
      Node own = *program.producer(value);
      const Axes axes = operand_axes(program, own, axis).value();
      rewriter.builder().set_source(own.source);
      std::vector<Value> operands = rewriter.operands_of(own);
      for (std::size_t i = 0; i < operands.size(); ++i) {
        if (axes[i] == kWhole) continue;
        const auto known = shrunk.find(own.operands[i]);
        operands[i] =
            known != shrunk.end() ? known->second : ops::slice(operands[i], axes[i], start, length);
      }
      match(
          own.op, [&](op::Broadcast& o) { o.shape[axis] = length; },
          [&](op::Reshape& o) { o.shape[axis] = length; }, [](auto&) {});
      shrunk[value] = rewriter.builder().emit(own.op, operands);
    }
    return shrunk.at(node.operands[0]);
  });
}

}  // namespace cinter::passes
