#pragma once

#include "base/target.h"
#include "graph/program.h"

namespace cinter::passes {

/// conv(pad(x))  =>  conv(fusion(x, {pad})), where the kernel that makes `x` can write it straight
/// into the padded buffer. Only the border is then filled, and nothing is copied.
[[nodiscard]] Program pad_in_place(const Program& program, const Target& target);

/// concat(f(matmul), g(conv), ...)  =>  concat_in_place(f(matmul), g(conv), ...)
///
/// Each part's kernel then writes it straight into the result. It applies where the concat would be
/// materialised, and the copy that this saves takes longer than the launches that it adds: a part
/// that is no epilogue of a matmul, a convolution or a pool gets a kernel of its own.
[[nodiscard]] Program concat_in_place(const Program& program, const Target& target);

/// concat(many)  =>  concat(materialize(concat(a few)), ...). A kernel has a branch for each part,
/// and takes quadratic time to compile. A length that sums many sizes gets a symbol of its own, for
/// the same reason. Costs a copy.
[[nodiscard]] Program split_wide_concats(const Program& program);

}  // namespace cinter::passes
