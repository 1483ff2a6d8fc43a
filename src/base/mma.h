#pragma once

#include <array>
#include <string_view>

#include "base/dtype.h"

namespace cinter {

/// A matrix instruction. It adds `a[i][t] * b[t][j]`, over `k` terms `t`, to `sum[i][j]`, for `m`
/// rows `i` and `n` columns `j`. In memory, each row of `a` has its terms side by side, and each
/// column of `b` has `k_pack` of them so: the layout that Intel calls VNNI.
///
/// Passes ask this table which dtypes and layout to give a matmul's operands, and `tensorize` holds
/// a schedule to it. So a new instruction is a row here, and a case in codegen/llvm/mma.cc.
struct MmaInstruction {
  static constexpr int kLanes = 0;  ///< As many columns as a vector has lanes.

  std::string_view name;
  int m;
  int n;
  int k;
  int k_pack;
  DType a;
  DType b;
  DType sum;
  double rate;                            ///< How many a core completes in a cycle, nominally.
  std::array<std::string_view, 2> needs;  ///< Either of these features, as LLVM spells them.
  std::string_view fast_on = {};          ///< Schedules use it only where the CPU's name begins so.
  /// Unless it is 0, it adds up to so many steps along K in 16 bits, and only then widens them.
  int short_steps = 0;

  /// Whether it keeps its sums in a layout of its own, and so runs a register tile's loop over K.
  [[nodiscard]] constexpr bool runs_a_tile() const { return m > 1 || short_steps > 0; }
  /// Whether its operands are tiles, whose rows it loads itself at a fixed stride, as AMX does.
  [[nodiscard]] constexpr bool loads_tiles() const { return k > k_pack; }
  /// Whether the 32 threads of a GPU's warp run it together.
  [[nodiscard]] constexpr bool is_warp_wide() const { return name.starts_with("mma.sync"); }
};

/// Of those with one accumulator, the fastest comes first.
inline constexpr auto kMmaInstructions = [] {
  using enum DType;
  constexpr int kLanes = MmaInstruction::kLanes;
  return std::to_array<MmaInstruction>({
      {"tdpbf16ps", 16, 16, 32, 2, kBF16, kBF16, kF32, 1. / 16, {"amx-bf16"}},
      // Intel's cores take two cycles for each, and so are faster with FMAs.
      {"vdpbf16ps", 1, kLanes, 2, 2, kBF16, kBF16, kF32, 2, {"avx512bf16"}, "znver"},
      {"bfmmla", 2, 2, 4, 4, kBF16, kBF16, kF32, 2, {"bf16"}},
      {"fma", 1, kLanes, 1, 1, kF32, kF32, kF32, 2, {"fma", "neon"}},

      {"tdpbusd", 16, 16, 64, 4, kU8, kI8, kI32, 1. / 16, {"amx-int8"}},
      {"vpdpbusd", 1, kLanes, 4, 4, kU8, kI8, kI32, 2, {"avx512vnni", "avxvnni"}},
      {"vpdpwssd", 1, kLanes, 2, 2, kI16, kI16, kI32, 2, {"avx512vnni", "avxvnni"}},
      // These two need an addition too. Eight pairs of 15 by -128 stay within an i16.
      {"vpmaddubsw", 1, kLanes, 4, 4, kI8, kU4, kI32, 1.5, {"ssse3"}, {}, 8},
      {"vpmaddwd", 1, kLanes, 2, 2, kI16, kI16, kI32, 1.6, {"sse2"}},
      {"smmla", 2, 2, 8, 8, kI8, kI8, kI32, 2, {"i8mm"}},
      {"sdot", 1, kLanes, 4, 4, kI8, kI8, kI32, 2, {"dotprod"}},
  });
}();

/// NVIDIA's tensor cores, by their names in PTX. `k_pack` terms fill a register, and
/// loop/tensor_cores.h tells which thread holds which. The row of f32 rounds its operands to TF32.
inline constexpr auto kTensorCores = [] {
  using enum DType;
  const auto row = [](std::string_view name, int k, DType operands, DType sum) {
    return MmaInstruction{name, 16, 8, k, k / 8, operands, operands, sum, 0.5, {"sm_80"}};
  };
  return std::array{
      row("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", 16, kF16, kF32),
      row("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", 16, kBF16, kF32),
      row("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", 8, kF32, kF32),
      row("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", 32, kI8, kI32),
  };
}();

/// Of a CPU. An unknown name is an error that lists the known ones.
[[nodiscard]] const MmaInstruction& mma_instruction(std::string_view name);

}  // namespace cinter
