#pragma once

#include <optional>
#include <vector>

#include "base/mma.h"
#include "loop/function.h"

/// A warp multiplies 16 rows by 8 columns with one `mma.sync`. Its 32 threads are 8 groups of 4,
/// and each holds a *fragment* of each matrix in registers. For thread `t` of group `g`, where a
/// register holds `p` terms, the PTX manual has
///
///     sums   rows g and g + 8,  columns 2t and 2t + 1
///     a      rows g and g + 8,  terms pt.. and pt + k/2..
///     b      column g,          the same terms
///
/// The body of such an `Mma` is what one thread would do to get its own four sums:
///
///     unrolled term < k:  unrolled i < 2:  unrolled j < 2:
///       sum[i, j] add= a[g + 8i, term] * b[term, 2t + j]
namespace cinter::loop {

inline constexpr int kWarpSize = 32;

/// Where one thread finds its fragments, in the order that the instruction takes them.
struct Fragments {
  struct Operand {
    Buffer buffer;
    std::vector<Dim> elements;
  };

  const MmaInstruction* instruction;
  Operand sums;
  Operand a;
  Operand b;
};

/// Nothing unless the threads of each warp together compute what the instruction does.
[[nodiscard]] std::optional<Fragments> fragments_of(const Mma& mma, const Symbol& thread);

/// Leaves an `Mma` only where it has fragments and whole warps reach it, and its plain loops
/// anywhere else. Gives whether any is left.
bool keep_tensor_cores(Block& body, const Symbol& thread);

}  // namespace cinter::loop
