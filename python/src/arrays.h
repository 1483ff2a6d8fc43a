#pragma once

#include <cstdint>
#include <optional>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "cinter/dtype.h"
#include "cinter/scalar.h"
#include "cinter/tensor.h"

/// Between Python's arrays in host memory and tensors, without a copy wherever the layout allows.
namespace cinter::python {

/// Loads numpy's C interface, which all else here needs.
void import_numpy();

[[nodiscard]] bool is_numpy(nanobind::handle value);

enum class Access : std::uint8_t {
  kRead,   ///< Elements that are not dense, aligned and in the machine's byte order are copied.
  kWatch,  ///< Later changes must be seen, so an array that would need a copy is refused.
  kWrite,  ///< Likewise, since its owner would never see what was written.
};

/// Takes a numpy array or scalar, or anything with DLPack, and never changes its dtype. The tensor
/// keeps it alive.
[[nodiscard]] Tensor host_tensor(nanobind::handle value, Access access);

/// A writable array that keeps the tensor's elements alive, or a copy of them if they lie in a
/// file.
[[nodiscard]] nanobind::object to_numpy(const Tensor& tensor);

[[nodiscard]] nanobind::object to_numpy(DType dtype);
/// Takes "f32", "float32", or numpy's type or dtype.
[[nodiscard]] DType dtype_from(nanobind::handle like);

[[nodiscard]] nanobind::dlpack::dtype to_dlpack(DType dtype);
[[nodiscard]] DType from_dlpack(nanobind::dlpack::dtype dtype);

/// A number of Python's or numpy's, as an i64, a u64 or an f64.
[[nodiscard]] std::optional<Scalar> number_from(nanobind::handle value);

}  // namespace cinter::python
