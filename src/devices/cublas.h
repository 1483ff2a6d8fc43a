#pragma once

#include <memory>

#include "cinter/device.h"
#include "devices/cuda_context.h"

namespace cinter::devices::cuda {

/// cuBLASLt, for a context that is current whenever it is made or used. It lasts as long as the
/// process, and many threads may use it at once.
class Cublas {
 public:
  /// It is an error if no version that suits the context is installed.
  explicit Cublas(const Context& context);

  void multiply(const GemmCall& call, Handle stream) const;

 private:
  struct Api;
  std::shared_ptr<const Api> api_;
  Handle handle_ = nullptr;
};

}  // namespace cinter::devices::cuda
