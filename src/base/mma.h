#pragma once

#include <array>
#include <string_view>

#include "base/dtype.h"

namespace cinter {

/// A matrix instruction. It adds `a[k] * b[n][k]`, over `k` terms, to `sum[n]`, for as many columns
/// `n` as a vector has lanes. Where it takes several terms, it reads each operand from memory with
/// those side by side: the layout that Intel calls VNNI.
///
/// Passes ask this table which dtypes and layout to give a matmul's operands, and `tensorize` holds
/// a schedule to it. So a new instruction is a row here, and a case in codegen/llvm/mma.cc.
struct MmaInstruction {
  std::string_view name;
  int k;
  DType a;
  DType b;
  DType sum;
  double rate;                            ///< How many a core completes in a cycle, nominally.
  std::array<std::string_view, 2> needs;  ///< Either of these features, as LLVM spells them.
  std::string_view fast_on = {};          ///< Schedules use it only where the CPU's name begins so.
};

/// Of those with one accumulator, the fastest comes first.
inline constexpr auto kMmaInstructions = std::to_array<MmaInstruction>({
    // Intel's cores take two cycles for each, and so are faster with FMAs.
    {"vdpbf16ps", 2, DType::kBF16, DType::kBF16, DType::kF32, 2, {"avx512bf16"}, "znver"},
    {"fma", 1, DType::kF32, DType::kF32, DType::kF32, 2, {"fma", "neon"}},
    {"vpdpbusd", 4, DType::kU8, DType::kI8, DType::kI32, 2, {"avx512vnni", "avxvnni"}},
    {"vpdpwssd", 2, DType::kI16, DType::kI16, DType::kI32, 2, {"avx512vnni", "avxvnni"}},
    // It needs an addition too.
    {"vpmaddwd", 2, DType::kI16, DType::kI16, DType::kI32, 1.6, {"sse2"}},
});

/// An unknown name is an error that lists the known ones.
[[nodiscard]] const MmaInstruction& mma_instruction(std::string_view name);

}  // namespace cinter
