#include "check/difference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <set>

#include "base/tensor.h"

namespace cinter::check {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Two NaNs agree, and so do equal infinities. Either is infinitely far from anything else.
double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? kInfinity : std::abs(a - b);
}

/// A reference value that overflows the dtype counts as infinity.
double error_of(const Scalar& x, const Scalar& truth) {
  const double rounded = truth.cast(x.dtype()).to_double();
  return distance(x.to_double(), std::isinf(rounded) ? rounded : truth.to_double());
}

/// The spacing of a dtype's numbers at `magnitude`.
double ulp(DType dtype, double magnitude) {
  const int least = dtype == DType::kF16 ? -14 : dtype == DType::kF64 ? -1022 : -126;
  if (!std::isfinite(magnitude)) return 0;
  return std::ldexp(2 * unit_roundoff(dtype), std::max(std::ilogb(magnitude), least));
}

/// The size of the last axis that is longer than 1.
int64_t row_length(const Tensor& tensor) {
  int64_t length = 1;
  for (const int64_t size : tensor.shape()) length = size > 1 ? size : length;
  return length;
}

/// Up to `count` positions below `size`: all of them, or else the two ends and some at random.
std::set<int64_t> sample(int64_t size, int64_t count) {
  std::set<int64_t> positions;
  std::mt19937_64 random(size);
  for (int64_t i = 0; i < std::min(size, count); ++i)
    positions.insert(size <= count || i == 0 ? i : i == 1 ? size - 1 : random() % size);
  return positions;
}

struct Row {
  int64_t start = 0;
  double magnitude = 0;
  int64_t worst = 0;   ///< The position where the two sides differ most.
  double gap = 0;      ///< The difference at `worst`.
  double allowed = 0;  ///< The error that is allowed regardless of the other side's error.
};

Row survey(const Tensor& actual, const Tensor& expected, int64_t start, int64_t length) {
  Row row{.start = start, .worst = start};
  for (int64_t i = start; i < start + length; ++i) {
    const double wanted = element(expected, i).to_double();
    if (std::isfinite(wanted)) row.magnitude = std::max(row.magnitude, std::abs(wanted));
    if (const double gap = distance(element(actual, i).to_double(), wanted); gap > row.gap)
      std::tie(row.worst, row.gap) = std::pair(i, gap);
  }
  return row;
}

/// The median over the rows whose magnitude is not zero.
double median_magnitude(std::vector<Row> rows) {
  std::erase_if(rows, [](const Row& row) { return row.magnitude == 0; });
  const auto middle = rows.begin() + std::ssize(rows) / 2;
  std::ranges::nth_element(rows, middle, {}, &Row::magnitude);
  return rows.empty() ? 0 : middle->magnitude;
}

}  // namespace

void Difference::add(int64_t position, const Scalar& got, const Scalar& wanted) {
  if (count++ == 0) std::tie(first, actual, expected) = std::tuple(position, got, wanted);
  worst = std::max(worst, distance(got.to_double(), wanted.to_double()));
}

double unit_roundoff(DType dtype) {
  const int digits = dtype == DType::kBF16  ? 8
                     : dtype == DType::kF16 ? 11
                     : dtype == DType::kF32 ? 24
                                            : 53;
  return std::ldexp(1, -digits);
}

Difference compare(const Tensor& actual, const Tensor& expected,
                   const passes::Tolerance& tolerance) {
  Difference difference;
  difference.compared = actual.size();
  difference.shape = actual.shape();
  for (int64_t i = 0; i < actual.size(); ++i) {
    const Scalar got = element(actual, i);
    const Scalar wanted = element(expected, i);
    bool is_close = got == wanted;
    if (is_float(got.dtype())) {
      const double gap = distance(got.to_double(), wanted.to_double());
      const double allowed = tolerance.atol + tolerance.rtol * std::abs(wanted.to_double());
      is_close = gap == 0 ? tolerance.equal_nan || !std::isnan(got.to_double())
                          : gap < kInfinity && gap <= allowed;
    }
    if (!is_close) difference.add(i, got, wanted);
  }
  return difference;
}

bool is_rounding(const Tensor& actual, const Tensor& expected, const Truth& truth, double leeway) {
  if (!is_float(actual.dtype())) return false;
  constexpr int64_t kWorstRows = 2;
  constexpr int64_t kOtherRows = 2;
  constexpr int64_t kElementsInRow = 64;
  const int64_t length = row_length(actual);
  std::vector<Row> rows;
  for (int64_t start = 0; start < actual.size(); start += length)
    rows.push_back(survey(actual, expected, start, length));
  const double typical = leeway == 0 ? 0 : median_magnitude(rows);
  for (Row& row : rows)
    row.allowed =
        4 * ulp(actual.dtype(), row.magnitude) + leeway * std::max(row.magnitude, typical);
  std::erase_if(rows, [](const Row& row) { return row.gap <= row.allowed; });
  const auto others = rows.begin() + std::min<int64_t>(kWorstRows, std::ssize(rows));
  std::ranges::partial_sort(rows, others, std::greater(),
                            [](const Row& row) { return row.gap / row.allowed; });
  std::vector<Row> chosen(rows.begin(), others);
  for (const int64_t i : sample(rows.end() - others, kOtherRows)) chosen.push_back(others[i]);

  return std::ranges::all_of(chosen, [&](const Row& row) {
    std::set<int64_t> places = sample(length, kElementsInRow);
    places.insert(row.worst - row.start);
    double own = 0;
    double theirs = 0;
    for (const int64_t place : places) {
      const Scalar exact = truth(row.start + place);
      // Where the other side has overflowed, it says nothing of how large an error may be.
      const double error = error_of(element(expected, row.start + place), exact);
      if (error == kInfinity) continue;
      theirs = std::max(theirs, error);
      own = std::max(own, error_of(element(actual, row.start + place), exact));
    }
    return own <= 4 * theirs + row.allowed;
  });
}

Difference compare_sample(const Tensor& actual, const Truth& truth,
                          const std::function<double(int64_t)>& slack, int64_t samples) {
  std::set<int64_t> positions = sample(actual.size(), samples);
  const int64_t length = row_length(actual);
  for (const int64_t row : sample(actual.size() / length, samples / 8))
    positions.insert(row * length + length - 1);
  for (const int64_t column : sample(std::min(length, actual.size()), samples / 8))
    positions.insert(actual.size() - length + column);

  Difference difference;
  difference.compared = std::ssize(positions);
  difference.shape = actual.shape();
  for (const int64_t i : positions) {
    const Scalar got = element(actual, i);
    const Scalar exact = truth(i);
    if (!is_float(got.dtype())) {
      if (got != exact) difference.add(i, got, exact);
      continue;
    }
    const double error = error_of(got, exact);
    const double allowed = 4 * ulp(got.dtype(), std::abs(exact.to_double()));
    if (error > allowed && !(error <= allowed + slack(i))) difference.add(i, got, exact);
  }
  return difference;
}

}  // namespace cinter::check
