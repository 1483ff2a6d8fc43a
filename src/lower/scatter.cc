// A scatter into [outer, indexed..., inner]. Two updates may name one place, so a task takes all of
// them, in order, for one strip of `inner`.

#include "lower/scatter.h"

#include <span>

#include "lower/loops.h"
#include "schedule/tensor_expr.h"

namespace cinter::lower {

using loop::Block;
using loop::Buffer;
using loop::Expr;

GroupKernels lower_scatter(const Program& group, const Target& target, const std::string& name) {
  const Node& node = group.nodes.front();
  const op::Scatter& o = *node.as<op::Scatter>();
  std::vector<Buffer> arguments;
  std::vector<Buffer> buffers(group.values.size());
  for (const auto* ports : {&group.inputs, &group.outputs}) {
    for (const Program::Named& port : *ports) {
      const Type& type = group.type(port.value);
      buffers[port.value] = arguments.emplace_back(
          te::placeholder(ports == &group.inputs ? "in" : "out", {type.dtype, {type.size()}}));
    }
  }
  const auto operand = [&](std::size_t i) { return buffers[node.operands[i]]; };
  const Buffer& result = arguments.back();
  const DType dtype = result->type.dtype;
  const int64_t strip = target.gpu ? 1024 : 2048 / size_of(dtype);

  const Block copy = in_strips(result->type.size(), strip, [&](const Dim& first, const Dim& count) {
    return across(count, dtype, target, [&](const Dim& i) {
      return assign(result, first + i, at(operand(0), first + i));
    });
  });

  const std::span<const Dim> shape = group.type(node.operands[0]).shape;
  const auto indexed = shape.subspan(o.axis, node.operands.size() - 2);
  const Dim inner = product(shape.subspan(o.axis + indexed.size()));
  const Dim places = operand(2)->type.size();
  const auto write = [&](const Dim& outer, const Dim& place, const Dim& first, const Dim& count) {
    const std::vector<Symbol> cell = axes_over({indexed.begin(), indexed.end()}, "at");
    const Dim to = (outer * product(indexed) + flatten(as_indices(cell), indexed)) * inner + first;
    Block body = across(count, dtype, target, [&](const Dim& i) {
      const Expr update = at(operand(1), (outer * places + place) * inner + first + i);
      return assign(result, to + i,
                    o.combiner ? loop::apply(*o.combiner, {at(result, to + i), update}) : update);
    });
    for (std::size_t i = 0; i < cell.size(); ++i) {
      const Expr index(DType::kI64, loop::CheckedIndex{indexed[i], 0}, {at(operand(2 + i), place)});
      body = {{loop::Bind{cell[i], index, std::move(body)}}};
    }
    return body;
  };
  const Block updates = parallel("outer", product(shape.first(o.axis)), [&](const Dim& outer) {
    return in_strips(inner, strip, [&](const Dim& first, const Dim& count) {
      return serial("place", places, [&](const Dim& i) { return write(outer, i, first, count); });
    });
  });

  const int64_t lanes = target.lanes(dtype);
  const Dim rows = product(shape.first(o.axis)) * places;
  return {
      {{{name + "_copy", arguments, sizes_in(copy), copy},
        2 * floor_div(result->type.size(), lanes)},
       {{name, arguments, sizes_in(updates), updates}, 2 * rows * (2 + floor_div(inner, lanes))}}};
}

}  // namespace cinter::lower
