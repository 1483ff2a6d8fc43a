#include "arrays.h"

#include <array>
#include <string>
#include <utility>
#include <vector>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/mapping.h"
#include "base/memory_budget.h"
#include "interpreter.h"

namespace cinter::python {
namespace {

namespace nb = nanobind;

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// Lives as long as the process.
PyArray_Descr* descriptor_of(DType dtype) {
  static std::array<PyObject*, kDTypes.size()> known{};
  PyObject*& descriptor = known[static_cast<std::size_t>(dtype)];
  if (descriptor == nullptr) {
    // Importing it teaches numpy the name.
    if (!is_in_numpy(dtype)) nb::module_::import_("ml_dtypes");
    const nb::object make = nb::module_::import_("numpy").attr("dtype");
    descriptor = make(to_str(info(dtype).numpy_name)).release().ptr();
  }
  return reinterpret_cast<PyArray_Descr*>(descriptor);
}

/// For the numpy functions that take over a reference.
PyArray_Descr* new_reference(DType dtype) {
  PyArray_Descr* descriptor = descriptor_of(dtype);
  Py_INCREF(descriptor);
  return descriptor;
}

/// By kind and width, since numpy has several type numbers for one dtype (long and long long).
DType dtype_of(PyArray_Descr* descriptor) {
  constexpr std::string_view kKinds = "biuf";  // In the order of `DTypeInfo::Class`.
  const bool is_foreign = PyTypeNum_ISUSERDEF(descriptor->type_num);
  for (const DTypeInfo& row : kDTypes) {
    if (is_in_numpy(row.dtype) == is_foreign) continue;
    if (is_foreign ? descriptor->type_num == descriptor_of(row.dtype)->type_num
                   : kKinds[static_cast<std::size_t>(row.type_class)] == descriptor->kind &&
                         row.bits == 8 * PyDataType_ELSIZE(descriptor)) {
      return row.dtype;
    }
  }
  const nb::handle object(reinterpret_cast<PyObject*>(descriptor));
  fail("the dtype {} is not supported", nb::str(object).c_str());
}

/// An array over `data`, which `owner` keeps alive. Null strides mean row-major.
template <class Owner>
nb::object array_over(DType dtype, const std::vector<int64_t>& shape, const int64_t* strides,
                      void* data, Owner owner) {
  nb::object array = checked(PyArray_NewFromDescr(&PyArray_Type, new_reference(dtype),
                                                  static_cast<int>(shape.size()), shape.data(),
                                                  strides, data, NPY_ARRAY_WRITEABLE, nullptr));
  nb::capsule base(new Owner(std::move(owner)),
                   [](void* kept) noexcept { delete static_cast<Owner*>(kept); });
  if (PyArray_SetBaseObject(as_array(array), base.release().ptr()) != 0) throw nb::python_error();
  return array;
}

/// `numpy.from_dlpack` would do, but that it knows no bf16.
nb::object array_from_dlpack(nb::handle value) {
  nb::ndarray<nb::ro> foreign;
  if (!nb::try_cast(value, foreign, /*convert=*/false)) {
    value.attr("__dlpack__")();  // The caster drops the exporter's own reason, so ask again.
    fail("this {} gave no DLPack tensor", type_name_of(value));
  }
  if (foreign.device_type() != nb::device::cpu::value)
    fail("the array is neither on the CPU nor on a CUDA device");

  const DType dtype = from_dlpack(foreign.dtype());
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  for (std::size_t axis = 0; axis < foreign.ndim(); ++axis) {
    shape.push_back(static_cast<int64_t>(foreign.shape(axis)));
    strides.push_back(foreign.stride(axis) * size_of(dtype));
  }
  return array_over(dtype, shape, strides.data(), const_cast<void*>(foreign.data()), foreign);
}

nb::object to_array(nb::handle value) {
  if (PyArray_Check(value.ptr())) return nb::borrow(value);
  if (PyArray_IsScalar(value.ptr(), Generic)) {
    return checked(PyArray_FromScalar(value.ptr(), nullptr));
  }
  if (nb::hasattr(value.type(), "__dlpack__")) return array_from_dlpack(value);
  fail("expected a numpy array or a DLPack tensor, got {}", type_name_of(value));
}

}  // namespace

void import_numpy() {
  if (_import_array() != 0) throw nb::python_error();
}

bool is_numpy(nb::handle value) { return PyArray_Check(value.ptr()); }

Tensor host_tensor(nb::handle value, Access access) {
  if (access == Access::kWrite && !PyArray_Check(value.ptr()))
    fail("expected a numpy array, got {}", type_name_of(value));
  nb::object owner = to_array(value);
  PyArrayObject* array = as_array(owner);
  const DType dtype = dtype_of(PyArray_DESCR(array));
  if (access == Access::kWrite && !PyArray_ISWRITEABLE(array)) fail("the array is read-only");
  if (!PyArray_ISCARRAY_RO(array)) {
    if (access != Access::kRead)
      fail("the array must be C-contiguous, aligned and in the machine's byte order");
    MemoryBudget::charge(PyArray_NBYTES(array));
    owner = checked(PyArray_FromArray(array, new_reference(dtype), NPY_ARRAY_CARRAY_RO));
    array = as_array(owner);
  }
  return {dtype,
          {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)},
          {share(owner), PyArray_DATA(array)}};
}

nb::object to_numpy(const Tensor& tensor) {
  // Whoever reads an array won't ask whether its file has been written to.
  const Tensor own = apart_from_its_file(tensor);
  return array_over(own.dtype(), own.shape(), nullptr, own.data(), own);
}

nb::object to_numpy(DType dtype) {
  return nb::borrow(reinterpret_cast<PyObject*>(descriptor_of(dtype)));
}

DType dtype_from(nb::handle like) {
  // Our names come first: numpy's "i8" has eight bytes.
  if (nb::isinstance<nb::str>(like)) {
    const std::string name = nb::str(like).c_str();
    for (const DTypeInfo& row : kDTypes) {
      if (name == row.name || name == row.numpy_name) return row.dtype;
    }
    fail("there is no dtype '{}'", name);
  }
  const nb::object descriptor = nb::module_::import_("numpy").attr("dtype")(like);
  return dtype_of(reinterpret_cast<PyArray_Descr*>(descriptor.ptr()));
}

nb::dlpack::dtype to_dlpack(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  // In the order of `DTypeInfo::Class`.
  constexpr std::array kCodes = {Code::Bool, Code::Int, Code::UInt, Code::Float};
  const DTypeInfo& row = info(dtype);
  if (is_narrow(dtype)) fail("a tensor of {} passes only as a numpy array", row.name);
  const Code code =
      dtype == DType::kBF16 ? Code::Bfloat : kCodes[static_cast<std::size_t>(row.type_class)];
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(row.bits), 1};
}

DType from_dlpack(nb::dlpack::dtype dtype) {
  for (const DTypeInfo& row : kDTypes) {
    if (!is_narrow(row.dtype) && to_dlpack(row.dtype) == dtype) return row.dtype;
  }
  fail("the dtype (DLPack code {}, {} bits) is not supported", dtype.code, dtype.bits);
}

std::optional<Scalar> number_from(nb::handle value) {
  nb::object number = nb::borrow(value);
  if (PyArray_IsScalar(value.ptr(), Generic)) number = value.attr("item")();
  if (PyFloat_Check(number.ptr()))
    return Scalar::from_double(DType::kF64, nb::cast<double>(number));
  if (!PyLong_Check(number.ptr())) return std::nullopt;
  if (int64_t whole = 0; nb::try_cast(number, whole)) return Scalar::from_int(DType::kI64, whole);
  if (std::uint64_t whole = 0; nb::try_cast(number, whole))
    return Scalar::load(DType::kU64, &whole);
  return std::nullopt;
}

}  // namespace cinter::python
