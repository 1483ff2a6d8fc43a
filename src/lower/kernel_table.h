#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cinter/options.h"
#include "fusion/open_starts.h"
#include "loop/outline.h"
#include "lower/kernel.h"
#include "runtime/plan.h"

namespace cinter::lower {

/// The kernels of a plan, each lowered once. Its launches lack only their buffers.
class KernelTable {
 public:
  KernelTable(const Target& target, std::span<const LoopPass> passes)
      : target_(target), passes_(passes), applied_(passes.size()) {}

  /// As `GroupKernels`.
  struct Launches {
    std::vector<plan::Launch> launches;
    std::vector<Type> temporaries;
  };

  /// A loop pass that names nodes is not for the kernel that `prepares` their weights.
  [[nodiscard]] Launches launch(const Program& group, bool prepares, fusion::Views views = {});
  /// Its buffers are the source and the destination.
  [[nodiscard]] plan::Launch launch_copy(const Type& type, const fusion::View& from,
                                         const fusion::View& to);
  /// `sizes` replaces the symbols of the function that was outlined.
  [[nodiscard]] plan::Launch launch(const loop::Outline::Launch& part, const Substitution& sizes);
  /// Its buffers are the operands and the result, where `held` places of `past` already lie, and
  /// whose axis has a `capacity` of at least its length.
  [[nodiscard]] plan::Launch launch_append(const op::Append& o, const Type& past, const Type& more,
                                           const Dim& held, const Dim& capacity);
  /// For a group that only pads, where its operand already lies in its result. That is the one
  /// buffer of each.
  [[nodiscard]] std::vector<plan::Launch> launch_border(const Program& group);
  /// The same object each time for one function.
  [[nodiscard]] const loop::Outline& outline(const loop::Function& function);

  /// Of the last kernel that this very object was launched with.
  [[nodiscard]] const std::string& name_of(const Program& group) const {
    return kernels_[launched_.at(&group)].function.name;
  }

  [[nodiscard]] bool has_loop_passes() const { return !passes_.empty(); }

  /// A loop pass that met no kernel is an error.
  [[nodiscard]] std::vector<Kernel> finish() &&;

 private:
  struct LoweredGroup {
    std::vector<Symbol> symbols;  ///< Those that it was lowered with.
    std::vector<int> kernels = {};
    std::vector<Type> temporaries = {};
  };

  /// Its open form, if an earlier group differs from it only in where slices start.
  [[nodiscard]] std::optional<fusion::OpenStarts> as_a_repeat(const Program& group);
  int add(Kernel kernel);
  [[nodiscard]] plan::Launch launch(int number, const Substitution& sizes) const;
  /// The sizes are in the order of the kernel's.
  [[nodiscard]] plan::Launch launch_with(int number, const Shape& sizes) const;

  const Target& target_;
  std::span<const LoopPass> passes_;
  std::vector<bool> applied_;
  std::vector<Kernel> kernels_;
  std::map<std::string, LoweredGroup> groups_;  ///< By their text, views and loop passes.
  std::map<std::string, Shape> starts_;         ///< Of the first group with each open form.
  std::map<const Program*, int> launched_;
  std::map<const loop::Function*, loop::Outline> outlines_;
  std::map<const loop::Function*, int> parts_;
  std::map<DType, int> appends_;
  std::map<std::pair<DType, std::uint64_t>, int> borders_;  ///< By the bits that they fill with.
};

}  // namespace cinter::lower
