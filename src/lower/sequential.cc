#include "lower/sequential.h"

#include <functional>
#include <span>
#include <utility>

#include "lower/loops.h"
#include "schedule/tensor_expr.h"

namespace cinter::lower {
namespace {

using loop::Block;
using loop::Buffer;
using loop::Expr;
using loop::LoopKind;

Block each(const Symbol& index, Block body, LoopKind kind = LoopKind::kSerial) {
  return {{loop::For{index, kind, 0, std::move(body)}}};
}

/// Runs `body` for each index below `extent`, in any order: on a GPU, over the threads of a block.
/// With `kParallel`, it is also cut into tasks.
Block spread(const Dim& extent, const Target& target, const Body& body,
             LoopKind kind = LoopKind::kSerial) {
  const int threads = target.gpu ? 128 : 1;
  const Symbol turn = Symbol::index("turn", ceil_div(extent, threads));
  if (!target.gpu) return each(turn, body(turn), kind);
  const Symbol thread = Symbol::index("thread", min(extent - turn * threads, threads));
  return each(
      turn, {{loop::For{thread, LoopKind::kThread, threads, body(turn * threads + thread)}}}, kind);
}

/// `axes` are [outer, along, inner].
Block scan(const op::Scan& o, const Buffer& x, const Buffer& result,
           const std::vector<Symbol>& axes, const Target& target) {
  const DType wide = arithmetic_type(x->type.dtype);
  const Buffer total = registers("total", wide, 1);
  const Dim position = flatten(as_indices(axes), extents_of(axes));
  const Block step = accumulate(total, 0, loop::cast(at(x, position), wide), o.combiner) +
                     assign(result, position, loop::cast(at(total, 0), x->type.dtype));
  const Block line =
      assign(total, 0, loop::constant(identity_of(o.combiner, wide).value())) + each(axes[1], step);
  const Dim& inner = axes[2].extent();
  const Body one = [&](const Dim& number) {
    const Substitution place = {{axes[0], floor_div(number, inner)}, {axes[2], mod(number, inner)}};
    return allocating({total}, substitute(line, place));
  };
  return spread(axes[0].extent() * inner, target, one, LoopKind::kParallel);
}

/// `axes` are [outer, the places of the indices, inner], and `indexed` the extents that they
/// address.
Block scatter(const op::Scatter& o, std::span<const Buffer> operands, const Buffer& result,
              const std::vector<Symbol>& axes, const Shape& indexed, const Target& target) {
  const Dim slab = product(indexed) * axes[2].extent();
  Block body = spread(slab, target, [&](const Dim& cell) {
    return assign(result, axes[0] * slab + cell, loop::load(operands[0], {axes[0] * slab + cell}));
  });

  const std::vector<Symbol> at = axes_over(indexed, "at");
  const Dim place = axes[0] * slab + flatten(as_indices(at), indexed) * axes[2].extent() + axes[2];
  Expr update = loop::load(operands[1], {flatten(as_indices(axes), extents_of(axes))});
  if (o.combiner) update = loop::apply(*o.combiner, {loop::load(result, {place}), update});
  Block write = spread(axes[2].extent(), target, [&](const Dim& inner) {
    return substitute(assign(result, place, update), {{axes[2], inner}});
  });
  for (std::size_t i = 0; i < at.size(); ++i) {
    const Expr index(DType::kI64, loop::CheckedIndex{indexed[i], 0},
                     {loop::load(operands[2 + i], {axes[1]})});
    write = {{loop::Bind{at[i], index, std::move(write)}}};
  }
  return each(axes[0], std::move(body) + each(axes[1], std::move(write)), LoopKind::kParallel);
}

/// Sets each cell from `first` up to `last` to what `value` gives for its distance from `first`.
Block write_run(const Buffer& to, const Dim& first, const Dim& last, const Target& target,
                const std::function<Expr(const Dim&)>& value) {
  const Dim count = max(last - first, 0);
  const Body one = [&](const Dim& i) { return assign(to, first + i, value(i)); };
  if (target.gpu) return spread(count, target, one);
  const int lanes = target.lanes(to->type.dtype);
  const Symbol vector = Symbol::index("vector", ceil_div(count, lanes));
  const Symbol lane = Symbol::index("lane", min(count - vector * lanes, lanes));
  return each(vector, {{loop::For{lane, LoopKind::kVector, lanes, one(vector * lanes + lane)}}});
}

}  // namespace

Kernel lower_append(DType dtype, const Target& target, std::string name) {
  const auto size = [](const char* what) { return Symbol(what, {0, int64_t{1} << 46}); };
  const std::vector sizes = {size("lines"), size("step"),   size("held"), size("past"),
                             size("more"),  size("length"), size("pitch")};
  const Dim lines = sizes[0], step = sizes[1], held = sizes[2], past = sizes[3], more = sizes[4],
            length = sizes[5], pitch = sizes[6];
  const std::vector<Buffer> buffers = {te::placeholder("past", {dtype, {lines * past}}),
                                       te::placeholder("more", {dtype, {lines * more}}),
                                       te::placeholder("starts", {DType::kI64, {lines}}),
                                       te::placeholder("out", {dtype, {lines * pitch}})};
  const Symbol line = Symbol::index("line", lines);
  const Symbol start = Symbol::index("start", past + 1);
  Block body;
  const auto write = [&](const Dim& first, const Dim& last, const auto& value) {
    const Dim origin = line * pitch;
    body.push_back(
        write_run(buffers[3], origin + first, origin + min(last, length), target, value)[0]);
  };
  write(held, start,
        [&](const Dim& i) { return loop::load(buffers[0], {line * past + held + i}); });
  write(start, start + more,
        [&](const Dim& i) { return loop::load(buffers[1], {line * more + i}); });
  write(start + more, length,
        [&](const Dim&) { return loop::constant(Scalar::from_int(dtype, 0)); });

  using enum ScalarOp;
  const auto number = [](const Dim& value) { return loop::index_value(value); };
  const Expr given = loop::apply(kMax, {loop::load(buffers[2], {line}), number(0)});
  const Expr steps = loop::apply(kMin, {given, number(floor_div(past, max(step, 1)))});
  body = {{loop::Bind{start, loop::apply(kMul, {steps, number(step)}), std::move(body)}}};
  return {{.name = std::move(name),
           .buffers = buffers,
           .sizes = sizes,
           .body = each(line, std::move(body), LoopKind::kParallel)},
          floor_div(lines * (max(length - held, 0) + more), target.lanes(dtype))};
}

bool is_sequential(const Program& group) {
  if (group.nodes.size() != 1 || group.outputs.size() != 1) return false;
  const Node& node = group.nodes.front();
  return (node.as<op::Scan>() || node.as<op::Scatter>()) &&
         group.outputs[0].value == node.results[0];
}

Kernel lower_sequential(const Program& group, const Target& target, std::string name) {
  const Node& node = group.nodes.front();
  loop::Function function{.name = std::move(name), .buffers = {}, .sizes = {}, .body = {}};
  std::vector<Buffer> buffers(group.values.size());
  for (const auto* ports : {&group.inputs, &group.outputs}) {
    for (const Program::Named& port : *ports) {
      const Type& type = group.type(port.value);
      buffers[port.value] =
          te::placeholder(ports == &group.inputs ? "in" : "out", {type.dtype, {type.size()}});
      function.buffers.push_back(buffers[port.value]);
    }
  }
  std::vector<Buffer> operands;
  for (const ValueId operand : node.operands) operands.push_back(buffers[operand]);
  const Buffer& result = buffers[node.results[0]];

  const std::span<const Dim> shape = group.type(node.operands[0]).shape;
  const auto axes_around = [&](std::size_t first, std::size_t count, const Dim& middle) {
    return axes_over({product(shape.first(first)), middle, product(shape.subspan(first + count))});
  };
  if (const auto* o = node.as<op::Scan>()) {
    function.body = scan(*o, operands[0], result, axes_around(o->axis, 1, shape[o->axis]), target);
  } else {
    const auto* s = node.as<op::Scatter>();
    const auto indexed = shape.subspan(s->axis, operands.size() - 2);
    function.body = scatter(*s, operands, result,
                            axes_around(s->axis, indexed.size(), operands[2]->type.size()),
                            {indexed.begin(), indexed.end()}, target);
  }
  function.sizes = sizes_in(function.body);
  const Dim updates = node.as<op::Scatter>() ? operands[1]->type.size() : 0;
  return {std::move(function), (result->type.size() + updates) * 2};
}

}  // namespace cinter::lower
