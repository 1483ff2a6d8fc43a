// A scatter into [outer, indexed..., inner]. Two updates may name one cell, and must then come in
// order. On a CPU a task takes all of them, for one strip of `inner`. On a GPU, the cells are also
// dealt out to owners. Each owner's threads search all the updates, 256 at a time, and it applies
// its own in order. That takes no atomic op, and so gives the same sums in every run:
//
//     cells 4 1 2 4, with two owners  =>  owner 0 applies updates 0, 2 and 3, and owner 1 update 1

#include "lower/scatter.h"

#include <span>

#include "lower/gpu/threads.h"
#include "lower/loops.h"
#include "schedule/tensor_expr.h"

namespace cinter::lower {
namespace {

using loop::Block;
using loop::Buffer;
using loop::Expr;

class Scatterer {
 public:
  Scatterer(const Program& group, const Target& target)
      : node_(group.nodes.front()),
        op_(*node_.as<op::Scatter>()),
        target_(target),
        buffers_(group.values.size()) {
    for (const auto* ports : {&group.inputs, &group.outputs}) {
      for (const Program::Named& port : *ports) {
        const Type& type = group.type(port.value);
        buffers_[port.value] = arguments_.emplace_back(
            te::placeholder(ports == &group.inputs ? "in" : "out", {type.dtype, {type.size()}}));
      }
    }
    const std::span<const Dim> shape = group.type(node_.operands[0]).shape;
    const auto indexed = shape.subspan(op_.axis, node_.operands.size() - 2);
    indexed_.assign(indexed.begin(), indexed.end());
    outer_ = product(shape.first(op_.axis));
    inner_ = product(shape.subspan(op_.axis + indexed.size()));
    places_ = operand(2)->type.size();
  }

  [[nodiscard]] GroupKernels lower(const std::string& name) const {
    const Dim& size = result()->type.size();
    const Block copy = in_strips(size, strip(), [&](const Dim& first, const Dim& count) {
      return across(count, dtype(), target_, [&](const Dim& i) {
        return assign(result(), first + i, at(operand(0), first + i));
      });
    });
    const Block updates = parallel("outer", outer_, [&](const Dim& outer) {
      return in_strips(inner_, strip(), [&](const Dim& first, const Dim& count) {
        return target_.gpu ? by_owners(outer, first, count) : in_order(outer, first, count);
      });
    });
    const int64_t lanes = target_.lanes(dtype());
    return {{{{name + "_copy", arguments_, sizes_in(copy), copy}, 2 * floor_div(size, lanes)},
             {{name, arguments_, sizes_in(updates), updates},
              2 * outer_ * places_ * (2 + floor_div(inner_, lanes))}}};
  }

 private:
  [[nodiscard]] const Buffer& operand(std::size_t i) const { return buffers_[node_.operands[i]]; }
  [[nodiscard]] const Buffer& result() const { return arguments_.back(); }
  [[nodiscard]] DType dtype() const { return result()->type.dtype; }
  [[nodiscard]] int64_t strip() const {
    return target_.gpu ? kThreadsInBlock : 2048 / size_of(dtype());
  }

  /// `body` of the cell that update number `place` names.
  [[nodiscard]] Block with_cell(const Dim& place, const Body& body) const {
    const std::vector<Symbol> cell = axes_over(indexed_, "at");
    Block code = body(flatten(as_indices(cell), indexed_));
    for (std::size_t i = 0; i < cell.size(); ++i) {
      const Expr index(DType::kI64, loop::CheckedIndex{indexed_[i], 0},
                       {at(operand(2 + i), place)});
      code = {{loop::Bind{cell[i], index, std::move(code)}}};
    }
    return code;
  }

  [[nodiscard]] Block update(const Dim& outer, const Dim& place, const Dim& cell,
                             const Dim& i) const {
    const Dim to = (outer * product(indexed_) + cell) * inner_ + i;
    const Expr value = at(operand(1), (outer * places_ + place) * inner_ + i);
    return assign(result(), to,
                  op_.combiner ? loop::apply(*op_.combiner, {at(result(), to), value}) : value);
  }

  [[nodiscard]] Block in_order(const Dim& outer, const Dim& first, const Dim& count) const {
    return serial("place", places_, [&](const Dim& place) {
      return with_cell(place, [&](const Dim& cell) {
        return across(count, dtype(), target_,
                      [&](const Dim& i) { return update(outer, place, cell, first + i); });
      });
    });
  }

  [[nodiscard]] Block by_owners(const Dim& outer, const Dim& first, const Dim& count) const {
    constexpr int64_t kManyBlocks = 509;  // A prime, so that cells at a stride spread out too.
    constexpr int64_t kTeam = 16;
    const Dim tasks = max(outer_ * ceil_div(inner_, strip()), 1);
    const Dim owners = max(min(min(places_, product(indexed_)), floor_div(kManyBlocks, tasks)), 1);
    const Buffer is_own = scratch("is_own", DType::kI32, kThreadsInBlock);
    const Buffer found = scratch("found", DType::kI32, kThreadsInBlock / kTeam);
    const Expr none = loop::constant(DType::kI32, 0);

    const auto take = [&](const Dim& owner, const Dim& start) {
      const Block search = each_thread([&](const Dim& t) {
        const Body note = [&](const Dim& cell) {
          const Expr is = loop::apply(
              ScalarOp::kEqual, {loop::index_value(mod(cell, owners)), loop::index_value(owner)});
          return assign(is_own, t, loop::cast(is, DType::kI32));
        };
        return when_at_most(start + t + 1, places_, with_cell(start + t, note),
                            assign(is_own, t, none));
      });
      const Block tally = threads(kTeam, kThreadsInBlock / kTeam, [&](const Dim& team) {
        return assign(found, team, none) + threads(kTeam, kTeam, [&](const Dim& member) {
                 return accumulate(found, team, at(is_own, team * kTeam + member));
               });
      });
      const Block apply = threads(kThreadsInBlock, count, [&](const Dim& i) {
        return serial("team", kThreadsInBlock / kTeam, [&](const Dim& team) {
          return when(at(found, team) > none, serial("member", kTeam, [&](const Dim& member) {
                        const Dim t = team * kTeam + member;
                        return when(at(is_own, t) > none,
                                    with_cell(start + t, [&](const Dim& cell) {
                                      return update(outer, start + t, cell, first + i);
                                    }));
                      }));
        });
      });
      return search + tally + apply;
    };
    return parallel("owner", owners, [&](const Dim& owner) {
      return allocating({is_own, found},
                        serial("round", ceil_div(places_, kThreadsInBlock), [&](const Dim& round) {
                          return take(owner, round * kThreadsInBlock);
                        }));
    });
  }

  const Node& node_;
  const op::Scatter& op_;
  const Target& target_;
  std::vector<Buffer> buffers_;  ///< By value.
  std::vector<Buffer> arguments_;
  Shape indexed_;
  Dim outer_;
  Dim inner_;
  Dim places_;
};

}  // namespace

GroupKernels lower_scatter(const Program& group, const Target& target, const std::string& name) {
  return Scatterer(group, target).lower(name);
}

}  // namespace cinter::lower
