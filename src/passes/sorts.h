#pragma once

#include "graph/program.h"

namespace cinter::passes {

/// slice(sort(x), 0, k)  =>  top-k of x, which takes one pass over x. Requires that every reader of
/// the sort takes the same prefix of each row. Changes no bit.
[[nodiscard]] Program shorten_sorts(const Program& program);

}  // namespace cinter::passes
