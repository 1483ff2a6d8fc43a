#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "cinter/scalar.h"
#include "cinter/tensor.h"
#include "passes/insert_checks.h"

/// Compares tensors, and tells a real error from rounding. Two results may both be right and still
/// differ, as sums in different orders do. So both are measured against float64 on a sample of
/// elements: if the unfused result is off by 1e-6, the fused one may be off by about 4e-6.
namespace cinter::check {

/// Where two tensors of one shape disagree.
struct Difference {
  int64_t compared = 0;
  int64_t count = 0;
  int64_t first = 0;
  std::vector<int64_t> shape;
  std::optional<Scalar> actual;  ///< The values at position `first`.
  std::optional<Scalar> expected;
  double worst = 0;

  explicit operator bool() const { return count > 0; }
  /// Positions must ascend.
  void add(int64_t position, const Scalar& got, const Scalar& wanted);
};

/// Computes the float64 reference value of the element at a flat position.
using Truth = std::function<Scalar(int64_t)>;

/// Compares every element, by the rule of `isclose`.
[[nodiscard]] Difference compare(const Tensor& actual, const Tensor& expected,
                                 const passes::Tolerance& tolerance);

/// Whether, in each sampled row, the error of `actual` is at most 4 times that of `expected` plus
/// 4 ULP of the row's largest magnitude. The rows and elements that differ most are in the sample.
///
/// A different algorithm has errors of its own, which `leeway` allows for. It is a fraction of the
/// row's largest magnitude, or of the median row's if that is greater.
[[nodiscard]] bool is_rounding(const Tensor& actual, const Tensor& expected, const Truth& truth,
                               double leeway = 0);

/// Compares up to about `samples` elements with the reference. The sample includes the ends of some
/// rows and columns, since loop tails lie there. A float may be off by 4 ULP plus `slack`.
[[nodiscard]] Difference compare_sample(const Tensor& actual, const Truth& truth,
                                        const std::function<double(int64_t)>& slack,
                                        int64_t samples);

/// The largest relative error of one rounding.
[[nodiscard]] double unit_roundoff(DType dtype);

}  // namespace cinter::check
