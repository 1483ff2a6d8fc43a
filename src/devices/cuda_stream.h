#pragma once

#include <memory>
#include <optional>

#include "cinter/device.h"
#include "devices/cublas.h"
#include "devices/cuda_heap.h"
#include "devices/cudnn.h"

namespace cinter::devices::cuda {

/// What the streams of one device share.
struct Resources {
  explicit Resources(int device) : context(device), heap(context) {}

  Context context;
  Heap heap;
  std::unique_ptr<Cublas> cublas;  ///< Null where it is not installed.
  std::unique_ptr<Cudnn> cudnn;    ///< Likewise.
};

/// On the caller's stream, or without one on a new stream that follows the default one, where most
/// callers have just made their inputs.
[[nodiscard]] std::unique_ptr<Stream> make_stream(Resources& resources,
                                                  std::optional<Handle> theirs = std::nullopt);

}  // namespace cinter::devices::cuda
