#pragma once

#include <string>
#include <vector>

#include "cinter/check.h"
#include "cinter/tensor.h"

namespace cinter::check {

/// Gathers the error of one value over many samples.
class ErrorTally {
 public:
  /// With `by_rows`, it keeps two numbers for each row.
  explicit ErrorTally(std::string name, bool by_rows = false)
      : name_(std::move(name)), by_rows_(by_rows) {}

  /// Shapes that differ, or a NaN or an infinity that only one side has, make the error infinite.
  void add(const Tensor& reference, const Tensor& actual);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] double rms() const;
  [[nodiscard]] PrecisionLoss loss() const;

 private:
  template <class T>
  void add_rows(std::span<const T> reference, std::span<const T> actual, std::size_t width);

  std::string name_;
  bool by_rows_;
  double errors_ = 0;   ///< The sum of their squares.
  double squares_ = 0;  ///< Of the reference.
  double worst_ = 0;
  double largest_ = 0;
  std::vector<double> row_errors_;
  std::vector<double> row_cosines_;
};

}  // namespace cinter::check
