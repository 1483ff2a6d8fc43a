#pragma once

#include "base/target.h"
#include "graph/program.h"

namespace cinter::passes {

/// dot(x, w)  =>  dot(x, unpack(materialize(pack(w)))), for constant w, and likewise convolutions.
///
/// The layout is that of the GEMM's microkernel: each panel of columns lies in one piece, in the
/// order of reading. Packing runs once, and `Unpack` is a view, so the kernel reads the panels
/// where they lie. So does a gather from the transpose of w, so that a language model holds its
/// table of tokens once. A right operand that is no constant is packed too, in each run, where its
/// instruction needs that, where it is materialised anyway, or where another matmul makes it and
/// very many rows read it.
///
/// Of weights that are dequantised on load, the narrow values and their scales are what is packed.
/// A GPU has no panels, and only materialises those. Changes no result.
[[nodiscard]] Program pack_weights(const Program& program, const Target& target);

}  // namespace cinter::passes
