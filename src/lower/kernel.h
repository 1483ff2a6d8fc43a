#pragma once

#include <optional>
#include <string>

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

/// `group` is the body of a fusion: ops that are not opaque, or else one scan or one scatter,
/// which take no views.
[[nodiscard]] Kernel lower_group(const Program& group, const Target& target, std::string name,
                                 const Choices& choices = {}, const fusion::Views& views = {});

}  // namespace cinter::lower
