#pragma once

#include "cinter/device.h"
#include "loop/function.h"

namespace cinter::loop {

/// Rewrites a kernel as the SPMD code that each thread of a GPU block runs. Afterwards:
///  - Inside the parallel loops and the block's arrays, one thread loop holds everything else.
///  - An array whose elements each belong to one thread is in that thread's registers. The
///    block's other arrays are in shared memory as far as they fit, and otherwise in scratch.
///  - A barrier separates any two accesses that different threads may make to one element.
///  - Every vector loop is one wide, aligned copy between a few registers and memory. Or it is one
///    from global to shared memory, which may take until the next barrier.
///  - Threads that combine values into one element do so by shuffles, where the device has those.
///  - Every `Mma` is one instruction of the tensor cores.
///
/// For example:
///
///     thread i < 64: t[i] = x[i]; thread j < 32: y[j] = t[2 * j]
///     =>  thread n < 64: { t[n] = x[n]; barrier; if (n < 32) y[n] = t[2 * n] }
[[nodiscard]] Function map_to_gpu(Function kernel, const DeviceInfo& device);

/// The block size of a kernel that `map_to_gpu` returned.
[[nodiscard]] int threads_in_block(const Function& kernel);

// Sub-passes of `map_to_gpu`, which work on the body of the thread loop.

/// Replaces `array` in `body` with a per-thread register array, which it returns. Returns null, and
/// changes nothing, if that is not possible.
[[nodiscard]] Buffer privatize(const Buffer& array, const Symbol& thread, Block& body);
/// Has loops stage their next operands early. It doubles those of the block's `arrays`, by at most
/// `room` bytes in all.
void pipeline_copies(Block& body, std::vector<Buffer>& arrays, int64_t room);
/// Turns each vector loop into wide loads and stores around an unrolled loop. With `copies_async`,
/// a plain copy to shared memory passes through no register.
void widen_accesses(Block& body, bool copies_async);

}  // namespace cinter::loop
