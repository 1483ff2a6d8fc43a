#pragma once

#include <array>
#include <string_view>

namespace cinter {

/// An extension of x86-64, by LLVM's name and by that in glibc's <sys/platform/x86.h>.
struct InstructionSet {
  std::string_view name;
  std::string_view glibc_name;
};

/// Those that an exported library may use, and then looks for before it runs any kernel.
inline constexpr auto kInstructionSets = std::to_array<InstructionSet>({
    {"sse3", "SSE3"},
    {"ssse3", "SSSE3"},
    {"sse4.1", "SSE4_1"},
    {"sse4.2", "SSE4_2"},
    {"popcnt", "POPCNT"},
    {"avx", "AVX"},
    {"avx2", "AVX2"},
    {"f16c", "F16C"},
    {"fma", "FMA"},
    {"bmi", "BMI1"},
    {"bmi2", "BMI2"},
    {"prfchw", "PREFETCHW"},
    {"avxvnni", "AVX_VNNI"},
    {"avx512f", "AVX512F"},
    {"avx512dq", "AVX512DQ"},
    {"avx512bw", "AVX512BW"},
    {"avx512vl", "AVX512VL"},
    {"avx512vnni", "AVX512_VNNI"},
    {"avx512bf16", "AVX512_BF16"},
});

}  // namespace cinter
