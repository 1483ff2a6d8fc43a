// The schedule primitives that add or remove a stage, with the meanings that they have in TVM:
// `compute_inline`, `cache_read` and `rfactor`. For example, with k split into (outer, inner):
//
//     y = sum_k x[k], rfactor(inner)  =>  p[inner] = sum_outer x[k]; y = sum_inner p[inner]

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "schedule/nest.h"

namespace cinter::te {
namespace {

/// Replaces each load of `source` in the formula of `reader`.
void redirect(Nest& reader, const Buffer& source,
              const std::function<Expr(const std::vector<Dim>&)>& element) {
  reader.set_body(rewrite(reader.body, [&](const Expr& expr) {
    const auto* read = expr.as<loop::Load>();
    return read && read->buffer == source ? element(read->indices) : expr;
  }));
}

/// `body` with fresh names for the indices that come from data. Two copies may then nest.
Expr with_fresh_lets(const Expr& body) {
  return rewrite(body, [](const Expr& expr) {
    const auto* let = expr.as<loop::Let>();
    if (let == nullptr) return expr;
    const Symbol fresh = Symbol::index(let->symbol.name(), let->symbol.extent());
    return loop::let(fresh, expr.operand(0), substitute(expr.operand(1), {{let->symbol, fresh}}));
  });
}

/// Undoes splits and fuses, to give an axis in terms of the loops that it has become.
class Unwinder {
 public:
  Unwinder(const Nest& nest, Substitution loops) : nest_(nest), loops_(std::move(loops)) {}

  Dim value(const Symbol& index) {
    if (loops_.contains(index)) return loops_.at(index);
    undone.insert(index);
    for (const auto& [whole, outer, inner, factor] : nest_.splits) {
      if (whole != index) continue;
      const Dim both = value(outer) * factor + value(inner);
      const Expr fits = loop::less_equal(both + 1, whole.extent());
      if (!fits.as<loop::Constant>()) inside = inside ? inside & fits : fits;
      return loops_[index] = both;
    }
    for (const auto& [outer, inner, whole] : nest_.fuses) {
      if (outer == index) return floor_div(value(whole), inner.extent());
      if (inner == index) return mod(value(whole), inner.extent());
    }
    internal_error("an axis has no loop");
  }

  Expr inside;  ///< False past the tail of a split. Absent if there is no tail.
  std::set<Symbol> undone;

 private:
  const Nest& nest_;
  Substitution loops_;
};

}  // namespace

Schedule::Schedule(std::vector<Tensor> results) : results_(std::move(results)) {
  for (const Tensor& result : results_) {
    if (!result->body && !result->call) fail("'{}' is a placeholder, not a result", result->name);
    add_with_sources(result);
  }
}

Stage& Schedule::operator[](const Buffer& tensor) { return *place_of(tensor); }

void Schedule::compute_inline(const Tensor& tensor) {
  const auto place = place_of(tensor);
  Nest& nest = nest_of(*place);
  const auto refuse = [&](std::string_view why) { fail("can't inline '{}': {}", nest.name, why); };
  if (!nest.body) refuse("it comes from a call");
  if (!nest.reduction.axes.empty()) refuse("it is a reduction");
  if (nest.binding || std::ranges::count(results_, tensor) > 0) refuse("it is a result");
  for (Stage& stage : stages_) {
    const Nest& other = nest_of(stage);
    if (other.attachment && other.attachment->host == &nest)
      refuse(fmt::format("'{}' is computed inside it", other.name));
    if (!other.body && other.reads_from(tensor)) refuse("a call takes it");
  }
  for (Stage& stage : stages_) {
    if (!nest_of(stage).reads_from(tensor)) continue;
    redirect(nest_of(stage), tensor, [&](const std::vector<Dim>& indices) {
      return substitute(with_fresh_lets(nest.body), point_at(nest.axes, indices));
    });
  }
  nest.is_inlined = true;
  nest.loops.clear();
  inlined_.splice(inlined_.end(), stages_, place);
}

Tensor Schedule::cache_read(const Tensor& source, const std::vector<Tensor>& readers) {
  if (readers.empty()) fail("a copy of '{}' needs a reader", source->name);
  for (const Tensor& reader : readers) {
    if (!nest_of((*this)[reader]).reads_from(source))
      fail("'{}' does not read '{}'", reader->name, source->name);
    if (reader->call)
      fail("'{}' comes from a call, which needs '{}' whole", reader->name, source->name);
  }
  const std::vector<Symbol> axes = axes_over(source->type.shape, "c");
  Tensor copy = formula(source->name + "_cache", axes, loop::load(source, as_indices(axes)));
  for (const Tensor& reader : readers) {
    redirect(nest_of((*this)[reader]), source,
             [&](const std::vector<Dim>& at) { return loop::load(copy, at); });
  }
  stages_.emplace(
      std::ranges::find_if(stages_, [&](Stage& s) { return nest_of(s).reads_from(copy); }),
      Nest(copy));
  return copy;
}

Tensor Schedule::rfactor(const Tensor& tensor, const Symbol& index) {
  const auto place = place_of(tensor);
  Nest& nest = nest_of(*place);
  if (!nest.loops[nest.depth_of(index)].reduces)
    fail("can't rfactor '{}' of '{}': it does not reduce", index.name(), nest.name);

  std::vector<Symbol> axes = axes_over(extents_of(nest.axes));
  Substitution point = point_at(nest.axes, as_indices(axes));
  Reduction rest = nest.reduction;
  rest.axes.clear();
  Substitution loops;
  for (const Loop& loop : nest.loops) {
    if (!loop.reduces) continue;
    std::ignore = nest.depth_of_plain(loop.index);
    const Symbol fresh = Symbol::index(loop.index.name(), loop.index.extent());
    loops.emplace(loop.index, (loop.index == index ? axes : rest.axes).emplace_back(fresh));
  }
  Unwinder unwinder(nest, std::move(loops));
  for (const Symbol& axis : nest.reduction.axes) point.emplace(axis, unwinder.value(axis));
  Fields term = fields_of(substitute(nest.body, point));
  const Fields identity = identity_of(rest, nest.body.dtype());
  for (std::size_t i = 0; unwinder.inside && i < term.size(); ++i)
    term[i] = loop::choose(unwinder.inside, term[i], identity[i]);
  // Where no other loop reduces, a tuple is still stored field by field.
  Tensor partial = formula(nest.name + "_partial", std::move(axes), body_of(rest, term), rest);

  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `index` may lie in what is erased.
  const Symbol kept = index;
  std::erase_if(nest.loops, [&](const Loop& loop) { return loop.reduces && loop.index != kept; });
  std::erase_if(nest.splits, [&](const Split& s) { return unwinder.undone.contains(s.whole); });
  std::erase_if(nest.fuses, [&](const Fuse& f) { return unwinder.undone.contains(f.outer); });
  nest.reduction.axes = {kept};
  std::vector<Dim> indices = as_indices(nest.axes);
  indices.emplace_back(kept);
  nest.set_body(body_of(rest, load_fields(partial, indices)));
  stages_.emplace(place, Nest(partial));
  return partial;
}

void Schedule::add_with_sources(const Buffer& buffer) {
  const Tensor tensor(std::dynamic_pointer_cast<const Formula>(buffer));
  const auto computes_it = [&](const Stage& stage) { return nest_of(stage).tensor == tensor; };
  if (!tensor || (!tensor->body && !tensor->call) || std::ranges::any_of(stages_, computes_it))
    return;
  Nest nest(tensor);
  for (const loop::Load& read : nest.reads) add_with_sources(read.buffer);
  stages_.emplace_back(std::move(nest));
}

std::list<Stage>::iterator Schedule::place_of(const Buffer& tensor) {
  const auto computes_it = [&](const Stage& stage) { return nest_of(stage).tensor == tensor; };
  if (std::ranges::any_of(inlined_, computes_it))
    fail("'{}' is inlined, so it has no loops", tensor->name);
  const auto place = std::ranges::find_if(stages_, computes_it);
  if (place == stages_.end()) fail("the schedule does not compute '{}'", tensor->name);
  return place;
}

}  // namespace cinter::te
