#include "check/error_tally.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/memory.h"
#include "base/tensor.h"

namespace cinter::check {
namespace {

double ratio(double error, double scale) { return error == 0 ? 0 : error / scale; }

Distribution distribution_of(std::vector<double> values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  const auto at = [&](double share) { return values[std::lround(share * (count - 1))]; };
  return {at(0),   at(0.01), at(0.1), at(0.5),
          at(0.9), at(0.99), at(1),   std::accumulate(values.begin(), values.end(), 0.0) / count};
}

}  // namespace

void ErrorTally::add(const Tensor& reference, const Tensor& actual) {
  if (reference.shape() != actual.shape()) {
    errors_ = worst_ = HUGE_VAL;
    return;
  }
  // A column of scores is one row, since the cosine of two numbers says nothing.
  const bool has_rows = reference.rank() > 0 && reference.shape().back() > 1;
  const int64_t width = has_rows ? reference.shape().back() : reference.size();
  const auto as = [](const Tensor& x, DType dtype) { return aligned(convert(x, dtype)); };
  if (reference.dtype() == DType::kF32 && actual.dtype() == DType::kF32) {
    add_rows<float>(as(reference, DType::kF32).elements<float>(),
                    as(actual, DType::kF32).elements<float>(), width);
  } else {
    add_rows<double>(as(reference, DType::kF64).elements<double>(),
                     as(actual, DType::kF64).elements<double>(), width);
  }
}

template <class T>
void ErrorTally::add_rows(std::span<const T> reference, std::span<const T> actual,
                          std::size_t width) {
  for (std::size_t start = 0; start < reference.size(); start += width) {
    double errors = 0;
    double xx = 0;
    double xy = 0;
    double yy = 0;
    for (std::size_t i = start; i < start + width; ++i) {
      const double x = reference[i];
      const double y = actual[i];
      if (!std::isfinite(x) || !std::isfinite(y)) {
        if (x != y && !(std::isnan(x) && std::isnan(y))) errors = worst_ = HUGE_VAL;
        continue;
      }
      errors += (x - y) * (x - y);
      xx += x * x;
      xy += x * y;
      yy += y * y;
      worst_ = std::max(worst_, std::abs(x - y));
      largest_ = std::max(largest_, std::abs(x));
    }
    errors_ += errors;
    squares_ += xx;
    if (!by_rows_) continue;
    row_errors_.push_back(std::sqrt(ratio(errors, xx)));
    const bool has_angle = xx > 0 && yy > 0 && std::isfinite(errors);
    row_cosines_.push_back(errors == 0 ? 1 : has_angle ? xy / std::sqrt(xx) / std::sqrt(yy) : 0);
  }
}

double ErrorTally::rms() const { return std::sqrt(ratio(errors_, squares_)); }

PrecisionLoss ErrorTally::loss() const {
  return {name_,
          rms(),
          ratio(worst_, largest_),
          std::ssize(row_errors_),
          distribution_of(row_errors_),
          distribution_of(row_cosines_)};
}

}  // namespace cinter::check
