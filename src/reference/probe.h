#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "graph/program.h"

namespace cinter::reference {

/// Of the dtype that arithmetic on `dtype` happens in.
constexpr double least_normal(DType dtype) { return dtype == DType::kF64 ? 0x1p-1022 : 0x1p-126; }

/// Computes single elements of a program's values, and only what those need. So a sample of a large
/// kernel's results is cheap to judge. Every float is held as f64, as with `Options::float64`.
class Probe {
 public:
  /// What is taken of each input and constant. Over magnitudes, a sum or a product gives the scale
  /// of its own rounding errors. The last takes those that are subnormal as zero.
  enum class Leaves : std::uint8_t { kValues, kMagnitudes, kNormalMagnitudes };

  /// `program` has no symbols, and must outlive this.
  Probe(const Program& program, std::span<const Tensor> inputs, Leaves leaves = Leaves::kValues);

  /// `position` is row-major.
  [[nodiscard]] Scalar at(ValueId value, int64_t position);

 private:
  class Evaluator;

  struct State {
    std::vector<int64_t> shape;
    Tensor whole;  ///< Of an input, a constant, or an op that can't be had in parts.
    std::unordered_map<int64_t, Scalar> known;  ///< The elements that take many terms.
    int64_t latest_position = -1;
    Scalar latest = Scalar::from_int(DType::kBool, 0);
  };

  const Program& program_;
  Leaves leaves_;
  std::vector<State> states_;
};

}  // namespace cinter::reference
