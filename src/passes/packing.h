#pragma once

#include "base/target.h"
#include "graph/program.h"

namespace cinter::passes {

/// dot(x, w)  =>  dot(x, unpack(materialize(pack(w)))), for constant w, and likewise convolutions.
/// Packing puts each panel of columns in one stretch of memory, in the order of reading, and runs
/// once. Unpacking is only views, so the kernel reads the panels where they lie. So does a gather
/// from the transpose of w, so that a language model holds its table of tokens once.
/// A right operand that another product makes is stored packed too, if it meets very many rows.
///
/// Of weights that are widened (lower/widening.h), what they are made from is packed, and the
/// kernel does the rest. That holds for a GPU too, which has no panels, and for a gather.
[[nodiscard]] Program pack_weights(const Program& program, const Target& target);

}  // namespace cinter::passes
