#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "bindings.h"

/// Tensors wherever they lie, and the streams that work on them.
namespace cinter::python {

/// `open_device`, which also notes the number that DLPack knows a CUDA device by.
std::shared_ptr<Device> open_numbered(const std::string& name);

struct DeviceObject {
  std::shared_ptr<Device> device;
};

struct StreamObject {
  std::shared_ptr<Device> device;
  std::shared_ptr<Stream> stream;
  bool in_use = false;
};

struct DeviceArray {
  Tensor tensor;
};

/// The `stream` of one call: None, a `Stream`, or the handle of a CUDA stream. It orders the call's
/// work after whatever another library has yet to do to its arrays.
class Queue {
 public:
  Queue() = default;
  Queue(nb::handle stream, const std::shared_ptr<Device>& device);

  /// Null stands for work that is done when the call returns.
  [[nodiscard]] Stream* stream() const { return stream_.get(); }

  /// Takes what `host_tensor` does, a `DeviceArray`, or a CUDA tensor with DLPack. It never copies
  /// between the host and a device.
  [[nodiscard]] Tensor tensor(nb::handle array, Access access) const;
  /// As `tensor`, but that an error starts with `role` and `name`.
  [[nodiscard]] Tensor tensor(nb::handle array, Access access, std::string_view role,
                              std::string_view name) const;
  /// For an array that was taken earlier.
  void wait_for(nb::handle array) const;

 private:
  /// DLPack's number for CUDA's legacy default stream. Our own streams are ordered after it.
  static constexpr std::uintptr_t kLegacyStream = 1;

  std::shared_ptr<Stream> stream_;
  std::uintptr_t consumer_ = kLegacyStream;
  std::optional<Claim> claim_;
};

/// A numpy array, or a `DeviceArray`.
[[nodiscard]] nb::object to_python(const Tensor& tensor);

}  // namespace cinter::python
