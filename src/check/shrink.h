#pragma once

#include <functional>
#include <vector>

#include "graph/program.h"

namespace cinter::check {

/// A program and its inputs.
struct Case {
  Program program;
  std::vector<Tensor> inputs;
};

/// Names the inputs, and adds an empty one for each size that none has as an axis.
[[nodiscard]] Case make_case(const Program& program, std::vector<Tensor> inputs,
                             const Bindings& sizes);

/// Reduces a failing test case. The result still `fails`, and no op can be dropped from either end
/// of it. It ends at one of the program's values, and the values where it is cut become inputs,
/// with the elements that they had. If only g is wrong, h(g(f(x))) shrinks to g(t), where t holds
/// f(x).
[[nodiscard]] Case shrink(const Case& failing, const std::function<bool(const Case&)>& fails);

}  // namespace cinter::check
