#pragma once

#include <vector>

#include "loop/function.h"

namespace cinter::loop {

/// A function split into a sequence of kernel launches. A kernel is either serial or exactly one
/// nest of parallel loops, and calls no other function.
///
///     a; parallel i: b; c; d  =>  launch {a}; launch {parallel i: b}; launch {c; d}
struct Outline {
  struct Launch {
    /// The same object wherever one callee is called twice.
    std::shared_ptr<const Function> kernel;
    std::vector<Buffer> buffers;  ///< The outlined function's own buffers, and temporaries.
    std::vector<Dim> sizes;
  };

  std::vector<Buffer> temporaries;
  std::vector<Launch> launches;
};

/// The kernels are named `prefix` followed by a number.
[[nodiscard]] Outline outline(const Function& function, const std::string& prefix);

}  // namespace cinter::loop
