#pragma once

#include <array>
#include <string_view>

#ifdef __aarch64__
#include <sys/auxv.h>
#define CINTER_X86(name) {name}
#define CINTER_ARM(name, word, bit) {name, [] { return (getauxval(word) & (bit)) != 0; }}
#else
#define CINTER_X86(name) {name, []() -> bool { return __builtin_cpu_supports(name); }}
#define CINTER_ARM(name, word, bit) {name}
#endif

namespace cinter {

/// An extension of a CPU, by LLVM's name.
struct InstructionSet {
  std::string_view name;
  bool (*is_here)() = nullptr;  ///< Null on another architecture.
};

/// Those that an exported library may use, and then looks for before it runs any kernel.
inline constexpr auto kInstructionSets = std::to_array<InstructionSet>({
    CINTER_X86("sse3"),
    CINTER_X86("ssse3"),
    CINTER_X86("sse4.1"),
    CINTER_X86("sse4.2"),
    CINTER_X86("popcnt"),
    CINTER_X86("avx"),
    CINTER_X86("avx2"),
    CINTER_X86("f16c"),
    CINTER_X86("fma"),
    CINTER_X86("bmi"),
    CINTER_X86("bmi2"),
    CINTER_X86("prfchw"),
    CINTER_X86("avxvnni"),
    CINTER_X86("avx512f"),
    CINTER_X86("avx512dq"),
    CINTER_X86("avx512bw"),
    CINTER_X86("avx512vl"),
    CINTER_X86("avx512vnni"),
    CINTER_X86("avx512bf16"),
    CINTER_ARM("dotprod", AT_HWCAP, HWCAP_ASIMDDP),
    CINTER_ARM("i8mm", AT_HWCAP2, HWCAP2_I8MM),
    CINTER_ARM("bf16", AT_HWCAP2, HWCAP2_BF16),
});

}  // namespace cinter

#undef CINTER_X86
#undef CINTER_ARM
