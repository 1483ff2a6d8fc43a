#include "fusion/formulas.h"

#include <algorithm>
#include <utility>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "base/tensor.h"
#include "fusion/quantization.h"
#include "graph/layout.h"
#include "graph/views.h"

namespace cinter::fusion {

using loop::Expr;

Expr Formulas::element(ValueId value, const Indices& at) {
  if (readers_[value]) return readers_[value](at);
  Expr& known = elements_[value][at];
  if (!known) known = compute(*group_.producer(value), at);
  return known;
}

Expr Formulas::compute(const Node& node, const Indices& at) {
  const std::vector<ValueId>& x = node.operands;
  if (is_view(node)) return viewed(x[0], operand_indices(group_, node, at));
  const auto read = [this](ValueId value, const Indices& place) { return element(value, place); };
  return match(
      node.op, [&](const op::Constant& o) { return loop::constant(cinter::element(o.value, 0)); },
      [&](const op::Full& o) { return loop::constant(cinter::element(o.value, 0)); },
      [&](const op::Iota&) { return loop::index_value(at[0]); },
      [&](const op::Size& o) { return loop::index_value(o.value); },
      [&](const op::Cast& o) { return loop::cast(element(x[0], at), o.dtype); },
      [&](const op::Bitcast& o) { return loop::bitcast(element(x[0], at), o.dtype); },
      [&](const op::Quantize&) { return quantized_element(group_, node, at, read); },
      [&](const op::Dequantize&) { return dequantized_element(group_, node, at, read); },
      [&](const op::Pack& o) { return packed(x[0], o, at); },
      [&](const op::Elementwise& o) {
        std::vector<Expr> operands;
        for (const ValueId operand : x) operands.push_back(element(operand, at));
        return loop::apply(o.op, std::move(operands));
      },
      [&](const op::Pad& o) {
        std::vector<Padding> padding;
        for (std::size_t i = 0; i < at.size(); ++i)
          padding.push_back({o.low[i], o.high[i], o.interior[i] + 1});
        return padded(x[0], at, padding, element(x[1], {}));
      },
      [&](const op::Concat& o) { return joined(x, o.axis, at); },
      [&](const op::Gather& o) { return gathered(node, o.axis, at); },
      [&](const auto&) -> Expr { internal_error("a reduction is not materialised"); });
}

/// An index such as `(i % 6 * 5 + j) / 4` can't be simplified, and would grow with each further
/// reshape. So a `Let` computes it once, and the rest of the formula sees only its name.
Expr Formulas::viewed(ValueId value, Indices at) {
  const auto tangled = std::ranges::find_if(at, divides_a_remainder);
  if (tangled == at.end()) return element(value, at);
  const Symbol name = Symbol::index("at", shape(value)[tangled - at.begin()]);
  const Expr index = loop::index_value(std::exchange(*tangled, name));
  return loop::let(name, index, viewed(value, std::move(at)));
}

Expr Formulas::unpad(ValueId value, Indices& at, const std::vector<Padding>& padding) const {
  Expr inside = loop::constant(DType::kBool, 1);
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    const auto& [low, high, spacing] = padding[axis];
    const Dim shifted = at[axis] - low;
    at[axis] = floor_div(shifted, spacing);
    if (low != 0) inside = inside & loop::less_equal(0, shifted);
    if (high != 0) inside = inside & loop::less_equal(at[axis] + 1, shape(value)[axis]);
    if (spacing != 1) inside = inside & loop::less_equal(mod(shifted, spacing), 0);
  }
  return inside;
}

Expr Formulas::padded(ValueId value, Indices at, const std::vector<Padding>& padding,
                      const Expr& fill) {
  const Expr inside = unpad(value, at, padding);
  return loop::choose(inside, loop::cast(element(value, at), fill.dtype()), fill);
}

Expr Formulas::packed(ValueId value, const op::Layout& layout, const Indices& at) {
  std::vector<Padding> padding(shape(value).size());
  for (std::size_t i = 0; i < layout.tiled.size(); ++i)
    padding[layout.tiled[i]].high = mod(-shape(value)[layout.tiled[i]], layout.tiles[i]);
  return padded(value, unpacked_indices(layout, at), padding,
                loop::constant(group_.type(value).dtype, 0));
}

/// A binary search among the parts.
Expr Formulas::joined(std::span<const ValueId> parts, int axis, const Indices& at) {
  if (parts.size() == 1) return element(parts[0], at);
  const auto left = parts.first(parts.size() / 2);
  Indices later = at;
  for (const ValueId part : left) later[axis] = later[axis] - shape(part)[axis];
  return loop::choose(loop::less_equal(0, later[axis]),
                      joined(parts.subspan(left.size()), axis, later), joined(left, axis, at));
}

Expr Formulas::gathered(const Node& node, int axis, const Indices& at) {
  const ValueId data = node.operands[0];
  const auto after = at.begin() + axis + group_.type(node.operands[1]).rank();
  const Indices place(at.begin() + axis, after);
  Indices source(at.begin(), at.begin() + axis);
  std::vector<std::pair<Symbol, Expr>> lets;
  for (const ValueId operand : std::span(node.operands).subspan(1)) {
    const Dim& extent = shape(data)[source.size()];
    const Expr index = element(operand, place);
    const auto* known = index.as<loop::IndexValue>();
    if (known && provably_le(0, known->index) && provably_le(known->index + 1, extent)) {
      source.push_back(known->index);
      continue;
    }
    const loop::CheckedIndex check{extent, group_.values[node.results[0]].node};
    lets.emplace_back(Symbol::index("at", extent), Expr(DType::kI64, check, {index}));
    source.emplace_back(lets.back().first);
  }
  source.insert(source.end(), after, at.end());
  Expr result = element(data, source);
  for (const auto& [symbol, index] : lets) result = loop::let(symbol, index, result);
  return result;
}

}  // namespace cinter::fusion
