#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "cinter/scalar.h"
#include "cinter/tensor.h"
#include "passes/insert_checks.h"

/// Tells a fault from rounding.
namespace cinter::check {

/// Where two tensors of one shape disagree.
struct Difference {
  int64_t compared = 0;
  int64_t count = 0;
  int64_t first = 0;
  std::vector<int64_t> shape;
  std::optional<Scalar> actual;  ///< At the first.
  std::optional<Scalar> expected;
  double worst = 0;

  explicit operator bool() const { return count > 0; }
  /// Positions must ascend.
  void add(int64_t position, const Scalar& got, const Scalar& wanted);
};

/// An element in float64, by its position.
using Truth = std::function<Scalar(int64_t)>;

/// As `isclose`.
[[nodiscard]] Difference compare(const Tensor& actual, const Tensor& expected,
                                 const passes::Tolerance& tolerance);

/// Whether, in each sampled row, the error of `actual` is at most 4 times that of `expected` plus
/// 4 ULP of the row's largest magnitude. The rows and elements that differ most are in the sample.
///
/// Another algorithm has errors of its own. It gets a `leeway` besides: that part of the row's
/// largest magnitude, or of the median row's if that is more.
[[nodiscard]] bool is_rounding(const Tensor& actual, const Tensor& expected, const Truth& truth,
                               double leeway = 0);

/// Holds up to about `samples` elements against the truth. The first and last of some rows and
/// columns are among them, since that is where tails lie. A float may be off by 4 ULP and `slack`.
[[nodiscard]] Difference compare_sample(const Tensor& actual, const Truth& truth,
                                        const std::function<double(int64_t)>& slack,
                                        int64_t samples);

/// The most relative error of one rounding.
[[nodiscard]] double unit_roundoff(DType dtype);

}  // namespace cinter::check
