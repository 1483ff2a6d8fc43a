#pragma once

#include "cinter/device.h"
#include "devices/cuda_api.h"

namespace cinter::devices::cuda {

/// cuBLASLt, for the context that is current whenever it is made or used. It lasts as long as the
/// process, and many threads may use it at once.
class Cublas {
 public:
  Cublas();

  void multiply(const GemmCall& call, Handle stream) const;

 private:
  Handle handle_ = nullptr;
};

}  // namespace cinter::devices::cuda
