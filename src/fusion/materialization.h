#pragma once

#include <cstdint>
#include <vector>

#include "graph/program.h"

namespace cinter::fusion {

enum class Level : std::uint8_t {
  kOp,       ///< As `kProgram`, and all but views and constants are materialised.
  kProgram,  ///< A materialised value may go to main memory. A reshape of one needs no store of its
             ///< own.
  kKernel,   ///< A materialised value takes a tile of scratch, which is cheap to write and to read.
};

/// For each value, whether it is computed into memory, or else inlined: computed again wherever it
/// is read. In Halide's terms, this chooses between `compute_root` and `compute_inline`.
///
/// Reductions, outputs and the operands of opaque ops are materialised. So is a value that would be
/// computed more than once, because several readers want it or one reads it many times, unless that
/// costs less than a store. Inputs, and constants of several elements, are in memory to begin with.
[[nodiscard]] std::vector<bool> choose_materialized(const Program& program, Level level,
                                                    bool on_cpu);

}  // namespace cinter::fusion
