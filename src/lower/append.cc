#include "lower/append.h"

#include <utility>

#include "lower/loops.h"
#include "schedule/tensor_expr.h"

namespace cinter::lower {

using loop::Block;
using loop::Buffer;
using loop::Expr;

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
    body = std::move(body) +
           across(max(min(last, length) - first, 0), dtype, target, [&](const Dim& i) {
             return assign(buffers[3], line * pitch + first + i, value(i));
           });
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
           .body = {{loop::For{line, loop::LoopKind::kParallel, 0, std::move(body)}}}},
          floor_div(lines * (max(length - held, 0) + more), target.lanes(dtype))};
}

}  // namespace cinter::lower
