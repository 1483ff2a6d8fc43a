#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/target.h"
#include "fusion/view.h"
#include "graph/program.h"
#include "loop/function.h"

namespace cinter::lower {

struct Kernel {
  /// Its buffers are the group's inputs, then its outputs. A fault's site is a node's position.
  loop::Function function;
  Dim work;              ///< Roughly, vector instructions.
  std::string key = {};  ///< Stands for the group in a `Tuning`.
};

/// What computes one group, in order. All but a few groups take one kernel. Each of several is
/// given the temporaries too, after the inputs.
struct GroupKernels {
  std::vector<Kernel> kernels;
  std::vector<Type> temporaries = {};
};

/// Whether it is a lone scan or scatter. Their elements depend on earlier ones, which no tensor
/// expression can say, so they are written as loops.
[[nodiscard]] bool is_sequential(const Program& group);

/// `group` is the body of a fusion: ops that are not opaque, or else one scan or one scatter,
/// which take no views.
[[nodiscard]] GroupKernels lower_group(const Program& group, const Target& target, std::string name,
                                       const Choices& choices = {},
                                       const fusion::Views& views = {});

}  // namespace cinter::lower
