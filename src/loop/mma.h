#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/target.h"
#include "loop/function.h"

namespace cinter::loop {

/// What an `Mma` reads and writes. These point into its body, which for "vpdpbusd" is
///
///     unrolled term < 4:
///       vector<16> n < 16:
///         sum[n] add= mul(i32(a[term]), i32(b[4*n + term]))
///
/// Some instructions keep their sums in a layout of their own. Their `Mma` also holds the loops
/// of a whole register tile, and the sums are converted only before and after those:
///
///     for k < 12:                    depth
///       for m < 32:                  rows
///         for pack < 16:             packs, if it loads tiles
///           unrolled term < 2:       terms
///             vector<64> n < 64:     columns
///
/// A loop of one iteration may be missing, and is then null.
struct MmaOperands {
  const For* depth = nullptr;
  const For* rows = nullptr;
  const For* packs = nullptr;
  const For* terms = nullptr;
  const For* columns = nullptr;
  std::vector<const Prefetch*> prefetches;  ///< In each iteration of `depth`.
  const Store* sum = nullptr;
  Expr a;  ///< The same for all columns. Both are loads, unless there is one term.
  Expr b;  ///< The same for all rows.
};

/// The operands, or else why the body is not what the instruction computes.
[[nodiscard]] std::variant<MmaOperands, std::string> operands_of(const Mma& mma);

/// The operands, if `target` runs `mma` as its instruction and not as its loops. The plain loop of
/// a one-term instruction is a vector FMA already.
[[nodiscard]] std::optional<MmaOperands> native_operands(const Mma& mma, const Target& target);

}  // namespace cinter::loop
