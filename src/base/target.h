#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/choices.h"
#include "base/dtype.h"
#include "base/mma.h"
#include "cinter/device.h"

namespace cinter {

struct Gpu {
  DeviceInfo device;
  bool tf32 = false;
  /// Allows what could give wrong results on hardware while it passes on the mock: tensor cores,
  /// and the libraries' ReLU, which may drop a NaN.
  bool is_experimental = false;

  /// The row for a matmul of these dtypes, or null.
  [[nodiscard]] const MmaInstruction* tensor_core(DType a, DType b, DType sum) const {
    if (!is_experimental || device.capability < 80 || (a == DType::kF32 && !tf32)) return nullptr;
    for (const MmaInstruction& row : kTensorCores) {
      if (row.a == a && row.b == b && row.sum == sum) return &row;
    }
    return nullptr;
  }
};

/// What schedules and code generation know of a CPU, or of a GPU where there is one.
struct Target {
  std::string triple;
  std::string cpu;
  std::string features;  ///< As LLVM spells them.
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  /// Those that schedules use, in the order of the table. One that the CPU lacks runs as plain
  /// loops.
  std::vector<const MmaInstruction*> instructions;
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;
  int64_t l3_bytes = int64_t{32} << 20;
  /// A larger machine seldom gives one run more.
  static constexpr int kMostCores = 8;
  /// Those that kernels are planned for. It is the machine's count and not `Options::threads`, so
  /// that no result depends on that.
  int cores = 2;
  std::optional<Gpu> gpu;
  Tuning tuning;  ///< What has been measured to suit this CPU.

  [[nodiscard]] bool has_feature(std::string_view name) const {
    return ("," + features + ",").find(",+" + std::string(name) + ",") != std::string::npos;
  }

  [[nodiscard]] bool is_arm() const { return triple.starts_with("aarch64"); }

  [[nodiscard]] bool executes(const MmaInstruction& instruction) const {
    return has_feature(instruction.needs[0]) || has_feature(instruction.needs[1]);
  }

  /// Elements in one vector register, as arithmetic sees them.
  [[nodiscard]] int lanes(DType dtype) const {
    return vector_bytes / static_cast<int>(size_of(arithmetic_type(dtype)));
  }
};

}  // namespace cinter
