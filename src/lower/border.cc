#include "lower/border.h"

#include <utility>

#include "lower/loops.h"
#include "schedule/tensor_expr.h"

namespace cinter::lower {

Kernel lower_border(const Scalar& fill, const Target& target, std::string name) {
  const auto size = [](const char* what) { return Symbol(what, {0, int64_t{1} << 46}); };
  const std::vector sizes = {size("lines"), size("low"), size("inside"), size("high")};
  const Dim lines = sizes[0], low = sizes[1], inside = sizes[2], high = sizes[3];
  const Dim pitch = low + inside + high;
  const loop::Buffer out = te::placeholder("out", {fill.dtype(), {lines * pitch}});
  const auto run = [&](const Dim& first, const Dim& count) {
    return across(count, fill.dtype(), target,
                  [&](const Dim& i) { return assign(out, first + i, loop::constant(fill)); });
  };
  const loop::Block body = parallel("line", lines, [&](const Dim& line) {
    return run(line * pitch, low) + run(line * pitch + low + inside, high);
  });
  return {{std::move(name), {out}, sizes, body},
          floor_div(lines * (low + high), target.lanes(fill.dtype()))};
}

}  // namespace cinter::lower
