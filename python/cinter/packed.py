"""The calling convention `void(void* arguments, int32 count)`, for ctypes.

A linked function has it at the address that `ExecutionEngine.lookup` gives, and so must the C
function of a custom op.
"""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cinter import _core

__all__ = ["Argument", "BufferDescriptor", "Function", "check", "pack"]


class BufferDescriptor(ctypes.Structure):
    """A dense row-major array in host memory."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint8),
    )


class _Payload(ctypes.Union):
    _fields_ = (
        ("buffer", BufferDescriptor),
        ("integer", ctypes.c_int64),
        ("real", ctypes.c_double),
    )


class Argument(ctypes.Structure):
    """Holds a `buffer`, an `integer` or a `real`, where `kind` is 0, 1 or 2."""

    _anonymous_ = ("_payload",)
    _fields_ = (("kind", ctypes.c_int64), ("_payload", _Payload))


Function = ctypes.CFUNCTYPE(None, ctypes.POINTER(Argument), ctypes.c_int32)


def pack(*values: NDArray[Any] | float) -> ctypes.Array[Argument]:
    """The arguments of a call. They refer to the arrays, and keep them alive."""
    arguments = (Argument * len(values))(*map(_argument, values))
    vars(arguments)["_values"] = values
    return arguments


def check() -> None:
    """Raises the error, if any, of this thread's latest call to a linked function's address."""
    _core.check_packed_call()


def _argument(value: object) -> Argument:
    if isinstance(value, int | np.integer) and -(2**63) <= value < 2**63:
        return Argument(kind=1, integer=value)
    if isinstance(value, float | np.floating):
        return Argument(kind=2, real=value)
    # Nothing here tells an input from an output.
    if not (isinstance(value, np.ndarray) and value.flags.carray and value.dtype.isnative):
        raise _core.Error("expected a number of 64 bits, or a writable C-contiguous numpy array")
    shape = (ctypes.c_int64 * value.ndim)(*value.shape)
    dtype = _core.dtype_code(value.dtype)
    return Argument(kind=0, buffer=BufferDescriptor(value.ctypes.data, shape, value.ndim, dtype))
