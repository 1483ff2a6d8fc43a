#pragma once

#include <memory>
#include <mutex>

#include "cinter/device.h"
#include "devices/cuda_context.h"

namespace cinter::devices::cuda {

/// cuDNN 9, for a context that is current whenever it is used. It only runs implicit GEMMs: the
/// library's Winograd and FFT would spread a NaN to its neighbours. It lasts as long as the
/// process, and threads take turns with it.
class Cudnn {
 public:
  /// Null unless there is one that suits the context.
  [[nodiscard]] static std::unique_ptr<Cudnn> if_installed(const Context& context);

  [[nodiscard]] std::int64_t workspace_bytes(const ConvolutionCall& call);
  void convolve(const ConvolutionCall& call, Handle stream);

 private:
  struct Api;
  struct Problem;

  /// Needs the lock.
  [[nodiscard]] Problem describe(const ConvolutionCall& call);

  std::shared_ptr<const Api> api_;
  std::mutex mutex_;
  Handle handle_ = nullptr;  ///< Made when it is first needed, which loads the library's kernels.
};

}  // namespace cinter::devices::cuda
