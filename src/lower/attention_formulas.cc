#include "lower/attention_formulas.h"

#include <algorithm>
#include <limits>

#include "base/overloaded.h"
#include "graph/views.h"
#include "lower/loops.h"

namespace cinter::lower {
namespace {

using loop::Expr;
using enum ScalarOp;

Shape outer_axes(const Program& group, const fusion::Attention& attention) {
  const Shape& shape = group.type(attention.result->results[0]).shape;
  return {shape.begin(), shape.end() - 2};
}

Expr as_float(const Dim& count) { return loop::cast(loop::index_value(count), DType::kF32); }

bool reads(const Expr& root, const loop::Buffer& array) {
  return std::ranges::count(loop::loads_in(root), array, &loop::Load::buffer) > 0;
}

bool varies_with(const Expr& root, const Symbol& index) {
  bool varies = false;
  visit(root, [&](const Expr& expr) {
    varies |= match(
        expr.form(), [&](const loop::Load& e) { return depends_on(e.indices[0], index); },
        [&](const loop::IndexValue& e) { return depends_on(e.index, index); },
        [&](const loop::NonNegative& e) { return depends_on(e.index, index); },
        [](const auto&) { return false; });
  });
  return varies;
}

/// Only sums and selections are followed. Any other function of the logit counts as 0.
Expr mask_in(const Expr& score, const loop::Buffer& logit) {
  if (!reads(score, logit)) return score;
  const auto* o = score.as<loop::Apply>();
  const auto part = [&](int i) { return mask_in(score.operand(i), logit); };
  if (o && o->op == kSelect && !reads(score.operand(0), logit))
    return select(score.operand(0), part(1), part(2));
  if (!o || o->op != kAdd) return loop::constant(DType::kF32, 0);
  const Expr a = part(0);
  const Expr b = part(1);
  const auto* known = a.as<loop::Constant>();
  return known && known->value.to_double() == 0 ? b : a + b;
}

}  // namespace

AttentionFormulas::AttentionFormulas(const Program& group, const fusion::Attention& attention,
                                     GroupFormulas& formulas)
    : heads(product(outer_axes(group, attention))),
      rows(attention.rows),
      keys(attention.keys),
      head_size(attention.head_size),
      value_size(attention.value_size),
      formulas_(formulas),
      is_safe_(attention.is_safe),
      head_(Symbol::index("head", heads)),
      row_(Symbol::index("row", rows)),
      key_(Symbol::index("key", keys)),
      i_(Symbol::index("i", std::max(head_size, value_size))),
      outer_(unflatten(head_, outer_axes(group, attention))),
      logit_(registers("logit", DType::kF32, 1)) {
  // The indices of `value`, which has the heads in its first axes and then two more.
  const auto in = [&](ValueId value, const Dim& down, const Dim& across) {
    const Shape& shape = group.type(value).shape;
    Indices indices = unflatten(head_, std::span(shape).first(shape.size() - 2));
    indices.insert(indices.end(), {down, across});
    return indices;
  };
  // Some of those axes may be rows of the matmul, which its right operand lacks.
  const auto right_operand = [&](const Node& dot, const Dim& down, const Dim& across) {
    Indices indices = in(dot.results[0], down, across);
    indices.erase(indices.begin() + dot.as<op::Dot>()->batch_rank, indices.end() - 2);
    return loop::cast(formulas.element(dot.operands[1], indices), DType::kF32);
  };
  const ValueId queries = attention.logits->operands[0];
  query_ = loop::cast(formulas.element(queries, in(queries, row_, i_)), DType::kF32);
  key_element_ = right_operand(*attention.logits, i_, key_);
  value_ = right_operand(*attention.result, key_, i_);
  formulas.read_as(attention.logits->results[0],
                   [array = logit_](const Indices&) { return at(array, 0); });
  score_ = formulas.element(attention.scores, in(attention.scores, row_, key_));
  mask_ = mask_in(score_, logit_);
}

Substitution AttentionFormulas::point(const Dim& head, const Dim& row, const Dim& key,
                                      const Dim& i) const {
  return {{head_, head}, {row_, row}, {key_, key}, {i_, i}};
}

Expr AttentionFormulas::query(const Dim& head, const Dim& row, const Dim& i) const {
  return substitute(query_, point(head, row, 0, i));
}

Expr AttentionFormulas::key(const Dim& head, const Dim& key, const Dim& i) const {
  return substitute(key_element_, point(head, 0, key, i));
}

Expr AttentionFormulas::value(const Dim& head, const Dim& key, const Dim& i) const {
  return substitute(value_, point(head, 0, key, i));
}

Expr AttentionFormulas::score(const Dim& head, const Dim& row, const Dim& key,
                              const Expr& logit) const {
  return rewrite(substitute(score_, point(head, row, key, 0)), [&](const Expr& expr) {
    return expr.as<loop::Load>() && expr.as<loop::Load>()->buffer == logit_ ? logit : expr;
  });
}

loop::Block AttentionFormulas::write(const Dim& head, const Dim& row, const Dim& i,
                                     const Expr& result) const {
  Indices place;
  for (const Dim& index : outer_) place.push_back(substitute(index, {{head_, head}}));
  place.insert(place.end(), {row, i});
  return formulas_.write(place, result);
}

bool AttentionFormulas::mask_varies_by_row() const { return varies_with(mask_, row_); }

bool AttentionFormulas::reads_a_matrix() const {
  bool reads = false;
  visit(score_, [&](const Expr& x) {
    reads |=
        (x.as<loop::Load>() || x.as<loop::Let>()) && varies_with(x, row_) && varies_with(x, key_);
  });
  return reads;
}

Expr AttentionFormulas::mask(const Dim& head, const Dim& row, const Dim& key) const {
  return substitute(mask_, point(head, row, key, 0));
}

Expr AttentionFormulas::can_count(const Expr& mask, const Expr& best) {
  // No logit under 2^119 can make up for this. A NaN counts.
  return ~(mask <= best - 0x1p120);
}

Expr AttentionFormulas::share() const { return 1 / as_float(max(keys, 1)); }

Expr AttentionFormulas::inverse(const Expr& total) const {
  // A sum over no keys is 0, and so is a safe softmax of a row that is all -inf.
  return 1 / loop::apply(kMax, {total, is_safe_ ? share() : as_float(1 - min(keys, 1))});
}

int64_t AttentionFormulas::heads_in_a_group(int64_t most) const {
  for (int64_t count = most; count > 1; --count) {
    const std::optional<Dim> groups = divide_exactly(heads, count);
    if (!groups) continue;
    const Symbol member = Symbol::index("member", count);
    const Dim head = Symbol::index("group", *groups) * count + member;
    if (!varies_with(key(head, key_, i_), member) && !varies_with(value(head, key_, i_), member))
      return count;
  }
  return 1;
}

double no_top() { return std::numeric_limits<float>::lowest(); }

Expr weight_of(const Expr& score, const Expr& top) { return loop::apply(kExp, {score - top}); }

}  // namespace cinter::lower
