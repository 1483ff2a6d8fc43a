#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cinter/dtype.h"

namespace cinter {

class Device;

/// A dense row-major array, in host memory or on a device. Copies share their elements.
class Tensor {
 public:
  Tensor() = default;

  /// Allocates elements, and leaves them unset.
  Tensor(DType dtype, std::vector<std::int64_t> shape);

  /// Refers to elements that `data` keeps alive.
  Tensor(DType dtype, std::vector<std::int64_t> shape, std::shared_ptr<void> data,
         std::shared_ptr<Device> device = nullptr);

  /// Refers to the caller's elements, which must outlive every copy of the tensor.
  [[nodiscard]] static Tensor view(DType dtype, std::vector<std::int64_t> shape, void* data);

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }
  [[nodiscard]] int rank() const { return static_cast<int>(shape_.size()); }
  /// The number of elements.
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t bytes() const { return size_ * size_of(dtype_); }
  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(data_.get()); }

  /// Null in host memory.
  [[nodiscard]] const std::shared_ptr<Device>& device() const { return device_; }
  /// This tensor if it lies on `device`, and else a copy that does. Null stands for the host. It
  /// does not wait for work on a stream of the caller's.
  [[nodiscard]] Tensor to(const std::shared_ptr<Device>& device) const;

  /// The bits of the elements as `T`. It is an error if that has another size than `dtype()`, or if
  /// they lie on a device.
  template <class T>
  [[nodiscard]] std::span<T> elements() const {
    expect_elements_of(sizeof(T));
    return {static_cast<T*>(data_.get()), static_cast<std::size_t>(size_)};
  }

  /// The same elements under another shape of the same size.
  [[nodiscard]] Tensor reshaped(std::vector<std::int64_t> shape) const;

  /// A copy with elements of its own.
  [[nodiscard]] Tensor clone() const;

  /// Whether dtype, shape and every bit are the same.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  friend struct Mapping;

  void expect_elements_of(std::int64_t width) const;

  DType dtype_ = DType::kF32;
  std::vector<std::int64_t> shape_;
  std::int64_t size_ = 0;
  std::shared_ptr<Device> device_;
  std::shared_ptr<void> data_;
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// A copy in host memory with each element cast, as `Scalar::cast` does. It is `tensor` itself if
/// that lies there and has the dtype.
[[nodiscard]] Tensor convert(const Tensor& tensor, DType dtype);

/// One line, with the dtype, shape, sum, mean, range, count of NaNs, and the first and last values.
/// NaNs are left out of the sum, mean and range.
[[nodiscard]] std::string summarize(const Tensor& tensor);
/// Every element, with one row on each line.
[[nodiscard]] std::string to_string(const Tensor& tensor);

}  // namespace cinter
