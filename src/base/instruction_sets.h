#pragma once

#include <array>
#include <string_view>

namespace cinter {

/// An extension of a CPU, by LLVM's name, and with a C expression that tells whether it is there.
struct InstructionSet {
  std::string_view name;
  std::string_view test;
};

/// Those that an exported library may use, and then looks for before it runs any kernel.
inline constexpr auto kInstructionSets = std::to_array<InstructionSet>({
    {"sse3", "CPU_FEATURE_ACTIVE(SSE3)"},
    {"ssse3", "CPU_FEATURE_ACTIVE(SSSE3)"},
    {"sse4.1", "CPU_FEATURE_ACTIVE(SSE4_1)"},
    {"sse4.2", "CPU_FEATURE_ACTIVE(SSE4_2)"},
    {"popcnt", "CPU_FEATURE_ACTIVE(POPCNT)"},
    {"avx", "CPU_FEATURE_ACTIVE(AVX)"},
    {"avx2", "CPU_FEATURE_ACTIVE(AVX2)"},
    {"f16c", "CPU_FEATURE_ACTIVE(F16C)"},
    {"fma", "CPU_FEATURE_ACTIVE(FMA)"},
    {"bmi", "CPU_FEATURE_ACTIVE(BMI1)"},
    {"bmi2", "CPU_FEATURE_ACTIVE(BMI2)"},
    {"prfchw", "CPU_FEATURE_ACTIVE(PREFETCHW)"},
    {"avxvnni", "CPU_FEATURE_ACTIVE(AVX_VNNI)"},
    {"avx512f", "CPU_FEATURE_ACTIVE(AVX512F)"},
    {"avx512dq", "CPU_FEATURE_ACTIVE(AVX512DQ)"},
    {"avx512bw", "CPU_FEATURE_ACTIVE(AVX512BW)"},
    {"avx512vl", "CPU_FEATURE_ACTIVE(AVX512VL)"},
    {"avx512vnni", "CPU_FEATURE_ACTIVE(AVX512_VNNI)"},
    {"avx512bf16", "CPU_FEATURE_ACTIVE(AVX512_BF16)"},
    {"dotprod", "getauxval(AT_HWCAP) & HWCAP_ASIMDDP"},
    {"i8mm", "getauxval(AT_HWCAP2) & HWCAP2_I8MM"},
    {"bf16", "getauxval(AT_HWCAP2) & HWCAP2_BF16"},
});

}  // namespace cinter
