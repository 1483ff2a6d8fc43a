"""ONNX Runtime's tensors and bindings, over numpy arrays and `DeviceArray`s."""

import ctypes
import math
import reprlib
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cinter._core import Device, DeviceArray, Error, open_device

Array: TypeAlias = NDArray[Any] | DeviceArray

# numpy's name for each of ONNX's element types that has one, and ONNX's code and name.
_ELEMENT_TYPES = {
    "float32": (1, "float"),
    "uint8": (2, "uint8"),
    "int8": (3, "int8"),
    "uint16": (4, "uint16"),
    "int16": (5, "int16"),
    "int32": (6, "int32"),
    "int64": (7, "int64"),
    "bool": (9, "bool"),
    "float16": (10, "float16"),
    "float64": (11, "double"),
    "uint32": (12, "uint32"),
    "uint64": (13, "uint64"),
    "bfloat16": (16, "bfloat16"),
    "float8_e4m3fn": (17, "float8e4m3fn"),
    "float8_e4m3fnuz": (18, "float8e4m3fnuz"),
    "float8_e5m2": (19, "float8e5m2"),
    "float8_e5m2fnuz": (20, "float8e5m2fnuz"),
    "uint4": (21, "uint4"),
    "int4": (22, "int4"),
    "float4_e2m1fn": (23, "float4e2m1"),
    "float8_e8m0fnu": (24, "float8e8m0"),
    "uint2": (25, "uint2"),
    "int2": (26, "int2"),
}


def _element_type(dtype: np.dtype[Any]) -> tuple[int, str]:
    if dtype.name not in _ELEMENT_TYPES:
        raise Error(f"the dtype {dtype} is not supported")
    return _ELEMENT_TYPES[dtype.name]


def type_name(dtype: np.dtype[Any]) -> str:
    return f"tensor({_element_type(dtype)[1]})"


def _dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    import ml_dtypes  # noqa: F401  It teaches numpy its names.

    for name, (code, _) in _ELEMENT_TYPES.items():
        if code == element_type:
            return np.dtype(name)
    raise Error(f"the element type {element_type} is not supported")


def from_numbers(numbers: object, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Nested lists as an array. A float may round to a narrower one, and nothing else changes."""
    try:
        given = np.array(numbers)
    except ValueError:
        raise Error("its lists differ in length") from None
    if given.dtype.kind not in "biuf":
        raise Error(f"expected numbers of up to 64 bits, got {reprlib.repr(numbers)}")
    with np.errstate(all="ignore"):
        converted = given.astype(dtype)
    if given.dtype.kind == "f" and "float" in dtype.name:
        kept = np.isfinite(converted) == np.isfinite(given)
    else:
        # Python compares its numbers exactly, where numpy would round both sides first.
        kept = converted.astype(object) == np.array(numbers, object)
    if not np.all(kept):
        raise Error(f"{dtype} can't hold {np.array(numbers, object)[~np.asarray(kept)][0]}")
    return converted


def _device(device_type: str, device_id: int) -> Device | None:
    if device_type.lower() not in ("cpu", "cuda"):
        raise Error(f"the device type {device_type!r} is not supported: choose cpu or cuda")
    return None if device_type.lower() == "cpu" else open_device(f"cuda:{device_id}")


def on_host(array: Array) -> NDArray[Any]:
    return array.numpy() if isinstance(array, DeviceArray) else array


def _placed(array: Array, device: Device | None) -> Array:
    return on_host(array) if device is None else device.put(array)


class OrtValue:
    """A tensor in host memory or on a CUDA device."""

    __slots__ = ("_array",)

    def __init__(self, array: Array) -> None:
        self._array = array

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """On the host it shares the array's memory, if that is dense."""
        return OrtValue(_placed(np.asarray(numpy_obj, order="C"), _device(device_type, device_id)))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        """Its elements are unset."""
        device, dtype = _device(device_type, device_id), _dtype(element_type)
        return OrtValue(np.empty(shape, dtype) if device is None else device.empty(shape, dtype))

    def numpy(self) -> NDArray[Any]:
        return on_host(self._array)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=True) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **how: Any) -> Any:
        return self._array.__dlpack__(**how)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def element_type(self) -> int:
        return _element_type(self._array.dtype)[0]

    def device_name(self) -> str:
        return "cuda" if isinstance(self._array, DeviceArray) else "cpu"

    def data_ptr(self) -> int:
        array = self._array
        return array._address if isinstance(array, DeviceArray) else array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._array.shape) * self._array.dtype.itemsize

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True

    def update_inplace(self, source: "Array | OrtValue") -> None:
        """Copies the elements of `source`, which has the same dtype and shape."""
        new, old = source._array if isinstance(source, OrtValue) else source, self._array
        if (new.dtype, new.shape) != (old.dtype, old.shape):
            raise Error(f"expected {old.dtype}{list(old.shape)}, got {new.dtype}{list(new.shape)}")
        if isinstance(old, DeviceArray):
            old._assign(new)
        else:
            old[...] = on_host(new)

    def _overlaps(self, other: "OrtValue") -> bool:
        return (
            self.device_name() == other.device_name()
            and self.data_ptr() < other.data_ptr() + other.tensor_size_in_bytes()
            and other.data_ptr() < self.data_ptr() + self.tensor_size_in_bytes()
        )


def _borrowed(
    device: Device | None, element_type: DTypeLike | int, shape: Sequence[int], address: int
) -> OrtValue:
    dtype = _dtype(element_type)
    _element_type(dtype)
    if any(size < 0 for size in shape):
        raise Error(f"the shape {list(shape)} has a negative size")
    size = math.prod(shape) * dtype.itemsize
    if address <= 0 and size > 0:
        raise Error(f"there is no buffer at the address {address}")
    if device is not None:
        return OrtValue(device._borrow(address, shape, dtype))
    memory = (ctypes.c_byte * size).from_address(address) if size > 0 else bytearray()
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


class _Session(Protocol):
    def _feed(self, name: str, value: Any) -> Any: ...


class IOBinding:
    """Where the inputs of a session's runs lie, and where its outputs go.

    A buffer that is bound by its address must live for as long as it is bound.
    """

    __slots__ = ("_inputs", "_outputs", "_results", "_session")

    def __init__(self, session: _Session) -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        # An output has a buffer, or else a device to be made on.
        self._outputs: dict[str, OrtValue | Device | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = OrtValue.ortvalue_from_numpy(self._session._feed(name, arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        device = _device(device_type, device_id)
        self._inputs[name] = _borrowed(device, element_type, shape, buffer_ptr)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        device = _device(device_type, device_id)
        if buffer_ptr is None:
            self._outputs[name] = device
            self._results.pop(name, None)
        elif element_type is None or shape is None:
            raise Error(f"output '{name}': a buffer needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, _borrowed(device, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = self._results[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """In the order that they were bound in."""
        for name in self._outputs.keys() - self._results.keys():
            raise Error(f"output '{name}' has no value before run_with_iobinding")
        return [self._results[name] for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for: a copy is complete when its call returns."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for: a run is complete when its call returns."""

    def _direct_buffers(self) -> dict[str, Array]:
        """Those that a run can write. One that is also an input, as a cache is, gets a copy."""
        return {
            name: place._array
            for name, place in self._outputs.items()
            if isinstance(place, OrtValue) and not any(map(place._overlaps, self._inputs.values()))
        }

    def _deliver(self, arrays: Sequence[Array]) -> None:
        for (name, place), array in zip(self._outputs.items(), arrays, strict=True):
            if not isinstance(place, OrtValue):
                self._results[name] = OrtValue(_placed(array, place))
            elif array is not place._array:
                try:
                    place.update_inplace(array)
                except Error as error:
                    raise Error(f"output '{name}' doesn't fit its buffer: {error}") from None
