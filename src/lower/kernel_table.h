#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cinter/options.h"
#include "loop/outline.h"
#include "lower/kernel.h"
#include "runtime/plan.h"

namespace cinter::lower {

/// The kernels of a plan, each lowered once. Its launches lack only their buffers.
class KernelTable {
 public:
  KernelTable(const Target& target, std::span<const LoopPass> passes)
      : target_(target), passes_(passes), applied_(passes.size()) {}

  /// A loop pass that names nodes is not for the kernel that `prepares` their weights.
  [[nodiscard]] plan::Launch launch(const Program& group, bool prepares);
  /// `sizes` replaces the symbols of the function that was outlined.
  [[nodiscard]] plan::Launch launch(const loop::Outline::Launch& part, const Substitution& sizes);
  /// Its buffers are the operands and the result, where `held` stages of `past` already lie.
  [[nodiscard]] plan::Launch launch_append(const op::Append& o, const Type& past, const Type& more,
                                           const Dim& held);
  /// The same object each time for one function.
  [[nodiscard]] const loop::Outline& outline(const loop::Function& function);

  [[nodiscard]] const std::string& name_of(const plan::Launch& launch) const {
    return kernels_[launch.kernel].function.name;
  }

  /// A loop pass that met no kernel is an error.
  [[nodiscard]] std::vector<Kernel> finish() &&;

 private:
  int add(Kernel kernel);
  [[nodiscard]] plan::Launch launch(int number, const Substitution& sizes) const;

  const Target& target_;
  std::span<const LoopPass> passes_;
  std::vector<bool> applied_;
  std::vector<Kernel> kernels_;
  /// By their text and loop passes: the kernel, and the symbols of the group that it was made from.
  std::map<std::string, std::pair<int, std::vector<Symbol>>> groups_;
  std::map<const loop::Function*, loop::Outline> outlines_;
  std::map<const loop::Function*, int> parts_;
  std::map<DType, int> appends_;
};

}  // namespace cinter::lower
