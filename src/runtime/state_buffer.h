#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/plan.h"

namespace cinter {

/// A tensor that a session keeps between runs. Where the plan can append to it in place, it lies at
/// the start of a buffer with extra capacity along one axis, which is passed as both input and
/// output. That grows by half when it is full, so decoding a token usually writes only that token's
/// keys and values.
struct StateBuffer {
  /// A run that is being arranged.
  struct Run {
    std::span<const Port> output_ports;
    std::span<const plan::Cache> caches;
    Bindings sizes;
    std::shared_ptr<Device> device;
    std::span<Tensor> inputs;
    std::span<Tensor> outputs;
  };

  Tensor storage;
  std::vector<int64_t> shape;
  bool is_ours = false;  ///< Otherwise it is the caller's, and must not be written.

  /// The tensor as a runner sees it. Its elements are only contiguous if there is no extra
  /// capacity.
  [[nodiscard]] Tensor logical_view() const {
    return {storage.dtype(), shape, {std::shared_ptr<void>(), storage.data()}, storage.device()};
  }

  /// The same elements in a new buffer of these `sizes`.
  [[nodiscard]] StateBuffer moved(const std::shared_ptr<Device>& device,
                                  std::vector<int64_t> sizes) const;

  /// Passes it as this input. If the plan can update it in place, it gives that cache: the same
  /// buffer is then the output too, and `shape` becomes what it will be after the run.
  const plan::Cache* bind(const Run& run, int input, int output);
};

}  // namespace cinter
