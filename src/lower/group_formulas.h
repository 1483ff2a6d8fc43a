#pragma once

#include <vector>

#include "fusion/formulas.h"
#include "fusion/view.h"
#include "lower/kernel.h"

namespace cinter::lower {

/// The formulas of a group of one result, over its flat arguments, for kernels that are written as
/// loops.
class GroupFormulas : public fusion::Formulas {
 public:
  GroupFormulas(const Program& group, fusion::Views views);

  /// Stores one element of the result, as it lies before any last reshapes and transposes.
  [[nodiscard]] loop::Block write(Indices place, const loop::Expr& value) const;

  /// An array that passes from one of the group's kernels to the next. It comes before any kernel.
  loop::Buffer add_temporary(std::string name, DType dtype, const Dim& size);
  /// Adds the next kernel, unless it can never have a task. `work` is as in `Kernel`.
  void add_kernel(std::string name, loop::Block body, const Dim& work);

  [[nodiscard]] GroupKernels finish() && { return std::move(kernels_); }

 private:
  std::vector<loop::Buffer> arguments_;
  fusion::View result_view_;
  GroupKernels kernels_;
};

}  // namespace cinter::lower
