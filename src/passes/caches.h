#pragma once

#include "graph/program.h"

namespace cinter::passes {

/// concat(past, new)  =>  append(past, new), which bufferisation lets grow in place as a KV cache.
///
/// It applies along an open axis, where the result is an output and `past` is an input that nothing
/// else reads. Requires the outermost program. Costs a launch, and `new` is materialised.
[[nodiscard]] Program append_in_place(const Program& program);

}  // namespace cinter::passes
