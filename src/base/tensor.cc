#include "base/tensor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/hazards.h"
#include "base/memory.h"
#include "cinter/device.h"

namespace cinter {

int64_t checked_size(DType dtype, std::span<const int64_t> shape) {
  int64_t size = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("{} has a negative size", describe(dtype, shape));
    empty |= extent == 0;
    if (__builtin_mul_overflow(size, std::max<int64_t>(extent, 1), &size) ||
        size > kMaxTensorBytes / size_of(dtype)) {
      fail("{} is past the limit of {} bytes in a tensor", describe(dtype, shape), kMaxTensorBytes);
    }
  }
  return empty ? 0 : size;
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape) : Tensor(dtype, std::move(shape), nullptr) {
  data_ = allocate(bytes());
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, std::shared_ptr<void> data,
               std::shared_ptr<Device> device)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(checked_size(dtype, shape_)),
      device_(std::move(device)),
      data_(std::move(data)) {}

Tensor Tensor::view(DType dtype, std::vector<int64_t> shape, void* data) {
  return {dtype, std::move(shape), std::shared_ptr<void>(std::shared_ptr<void>(), data)};
}

void Tensor::expect_elements_of(int64_t width) const {
  if (device_) fail("the tensor lies on a device: take a copy with to(nullptr)");
  if (width != size_of(dtype_))
    fail("the elements of {} are not of {} bytes", describe(dtype_, shape_), width);
}

Tensor Tensor::reshaped(std::vector<int64_t> shape) const {
  Tensor result(dtype_, std::move(shape), data_, device_);
  if (result.size_ != size_) {
    fail("can't reshape {} to {}", describe(dtype_, shape_), describe(dtype_, result.shape_));
  }
  return result;
}

Tensor Tensor::to(const std::shared_ptr<Device>& device) const {
  if (device == device_) return *this;
  if (device && device_) return to(nullptr).to(device);
  Tensor copy(dtype_, shape_, device ? device->allocate(bytes()) : allocate(bytes()), device);
  if (size_ == 0) return copy;
  const std::unique_ptr<Stream> stream = (device ? device : device_)->new_stream();
  const std::shared_ptr<Hazards> hazards = Hazards::of(device ? device : device_);
  if (device) {
    hazards->await(*stream, {bytes_of(copy), Hazards::Access::kWrite});
  } else {
    hazards->await(*stream, {bytes_of(*this), Hazards::Access::kRead});
    for (const auto& outcome : hazards->outcomes_of(bytes_of(*this))) outcome->deliver();
  }
  stream->copy(copy.data(), data(), bytes(),
               device ? CopyDirection::kToDevice : CopyDirection::kToHost);
  stream->synchronize();
  return copy;
}

Tensor Tensor::clone() const {
  if (device_) return to(nullptr).to(device_);
  Tensor copy(dtype_, shape_);
  std::copy_n(data(), bytes(), copy.data());
  return copy;
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.device_ || b.device_) return a.to(nullptr) == b.to(nullptr);
  return a.dtype_ == b.dtype_ && a.shape_ == b.shape_ &&
         (a.size_ == 0 || a.data() == b.data() || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

Scalar element(const Tensor& tensor, int64_t position) {
  return Scalar::load(tensor.dtype(), tensor.data() + position * size_of(tensor.dtype()));
}

std::vector<int64_t> index_at(int64_t position, std::span<const int64_t> shape) {
  std::vector<int64_t> index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    index[axis] = position % shape[axis];
  return index;
}

Tensor aligned(Tensor tensor) {
  if (reinterpret_cast<std::uintptr_t>(tensor.data()) % size_of(tensor.dtype()) == 0) return tensor;
  return tensor.clone();
}

Tensor with_plain_bools(const Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return tensor;
  Tensor copy = tensor.clone();
  for (std::uint8_t& flag : copy.elements<std::uint8_t>()) flag = flag != 0 ? 1 : 0;
  return copy;
}

Tensor convert(const Tensor& tensor, DType dtype) {
  const StandardFloatMode mode;
  Tensor here = tensor.to(nullptr);
  if (here.dtype() == dtype) return here;
  Tensor result(dtype, here.shape());
  for (int64_t i = 0; i < here.size(); ++i)
    element(here, i).cast(dtype).store(result.data() + i * size_of(dtype));
  return result;
}

Tensor scalar_tensor(const Scalar& value) {
  Tensor tensor(value.dtype(), {});
  value.store(tensor.data());
  return tensor;
}

std::string describe(DType dtype, std::span<const int64_t> shape) {
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(shape, ", "));
}

}  // namespace cinter
