#pragma once

#include <map>
#include <string>

#include "driver/pipeline.h"

namespace cinter::report {

/// The best rates that Cinter's own kernels reach here, each second. The hardware's may be higher.
struct Roofs {
  double flops = 0;  ///< A large f32 matmul.
  /// The same on each integer instruction that the model uses, by its name.
  std::map<std::string, double> integer_flops;
  double cache_bytes = 0;   ///< Negating an array, at the size where that is fastest.
  double memory_bytes = 0;  ///< Negating an array of 128 MiB.
};

/// On the target and the threads of `options`. It takes about a second.
[[nodiscard]] Roofs measure_roofs(const Options& options, const Compilation& model);

}  // namespace cinter::report
