#pragma once

#include "graph/program.h"

namespace cinter::passes {

/// Lets a KV cache grow in place.
///
///     concat(past, new) or append(past, new, starts)  =>  slice(append with extra capacity)
///
/// It applies where the result is an output and `past` is an input that nothing else reads. The
/// output becomes the whole append, capacity included, so a session can keep one buffer for it and
/// write only the new elements. Requires the outermost program. Costs a launch, and `new` is
/// materialised.
[[nodiscard]] Program append_in_place(const Program& program);

}  // namespace cinter::passes
