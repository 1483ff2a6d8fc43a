#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/choices.h"
#include "base/dtype.h"
#include "cinter/device.h"

namespace cinter {

struct Gpu {
  DeviceInfo device;
  bool tf32 = false;
};

/// What schedules and code generation know of a CPU, or of a GPU where there is one.
struct Target {
  std::string triple;
  std::string cpu;
  std::string features;  ///< As LLVM spells them.
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  /// The most products of short integers that one instruction adds to an i32: 1, 2 or 4.
  int word_terms = 1;
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;
  int64_t l3_bytes = int64_t{32} << 20;
  std::optional<Gpu> gpu;
  Tuning tuning;  ///< What has been measured to suit this CPU.

  /// Elements in one vector register, as arithmetic sees them.
  [[nodiscard]] int lanes(DType dtype) const {
    return vector_bytes / static_cast<int>(size_of(arithmetic_type(dtype)));
  }
};

}  // namespace cinter
