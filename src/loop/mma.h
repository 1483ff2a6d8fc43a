#pragma once

#include <optional>
#include <string>
#include <variant>

#include "base/target.h"
#include "loop/function.h"

namespace cinter::loop {

/// What an `Mma` reads and writes. These point into its body, which for "vpdpbusd" is
///
///     unrolled k < 4:
///       vector<16> n < 16:
///         sum[n] add= mul(i32(a[k]), i32(b[4*n + k]))
struct MmaOperands {
  const For* terms;  ///< Null for an instruction of one term.
  const For* columns;
  const Store* sum;
  Expr a;  ///< The same for all columns. Both are loads, unless there is one term.
  Expr b;
};

/// The operands, or else why the body is not what the instruction computes.
[[nodiscard]] std::variant<MmaOperands, std::string> operands_of(const Mma& mma);

/// The operands, if `target` runs `mma` as its instruction and not as its loops. The plain loop of
/// a one-term instruction is a vector FMA already.
[[nodiscard]] std::optional<MmaOperands> native_operands(const Mma& mma, const Target& target);

}  // namespace cinter::loop
