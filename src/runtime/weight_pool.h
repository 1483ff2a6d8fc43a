#pragma once

#include "cinter/tensor.h"

namespace cinter {

/// Gives a tensor equal to `prepared`, whose memory it shares with any equal one that is alive.
///
/// Compilations of one model for other sizes, such as the graphs that Dynamo captures of a module,
/// pack the same weights in the same way. So they are matched by their bytes, and held once.
/// `prepared` lies in host memory from `allocate`, is never written again, and has no other user:
/// its pages go back to the system as soon as they aren't needed, even if its block lives on.
[[nodiscard]] Tensor pooled(const Tensor& prepared);

}  // namespace cinter
